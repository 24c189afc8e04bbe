// Package view is all that the api's handlers get of crashfeed's data: the part that one caller may see and change.
//
// The sources are private to this package. So every exported method of View must apply the caller's scope, before
// anything is counted, grouped or paged, and must answer for what lies outside it as for what does not exist.
package view

import (
	"log/slog"
	"net/http"

	"github.com/crashfeed/crashfeed/services/api/internal/access"
	"github.com/crashfeed/crashfeed/services/api/internal/history"
	"github.com/crashfeed/crashfeed/services/api/internal/httperr"
	"github.com/crashfeed/crashfeed/services/api/internal/pipeline"
	"github.com/crashfeed/crashfeed/services/api/internal/summary"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

// Sources hold everybody's data.
type Sources struct {
	History    *history.History
	Summaries  *summary.Index
	Pipeline   *pipeline.Monitor
	Ledger     *ledger.Ledger
	Store      store.Reader
	Partitions int
	Log        *slog.Logger
}

// For returns a caller's view. The server is given this method, and not the sources.
func (s *Sources) For(caller access.Caller) *View { return &View{from: s, caller: caller} }

// View is the data as one caller may see and change it.
type View struct {
	from   *Sources
	caller access.Caller
}

// As names who was authenticated. Every change records it.
func (v *View) As() string { return v.caller.Name() }

// SeesEverything is false if something that the caller cannot find may exist all the same.
func (v *View) SeesEverything() bool { return v.caller.Sees().IsEverything() }

// sees is true for the caller's namespaces, and for the nodes and watchers of its clusters, whose namespace is empty.
func (v *View) sees(cluster, namespace string) bool { return v.caller.Sees().Sees(cluster, namespace) }

// mayChange is true for a node only if the caller may change every namespace of its cluster.
func (v *View) mayChange(cluster, namespace string) bool {
	return v.caller.Changes().Owns(cluster, namespace)
}

// checkChange returns the 403 for something that the caller sees and may not change, or nil.
func (v *View) checkChange(cluster, namespace string) error {
	switch {
	case v.mayChange(cluster, namespace):
		return nil
	case namespace == "":
		return httperr.New(http.StatusForbidden, "%.100s may not change this: it has no namespace, so it needs write access to all of cluster %s", v.As(), cluster)
	}
	return httperr.New(http.StatusForbidden, "%.100s may only read namespace %s of cluster %s", v.As(), namespace, cluster)
}
