package ledger

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/pack/packtest"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// These are copied field by field, so the compiler would not notice one that is left out.
func TestEveryFieldOfASilenceAndARouteIsStored(t *testing.T) {
	silence := *packtest.Full[client.Silence]()
	// The api works these out for each answer.
	silence.Matches, silence.Warnings = nil, nil
	if diff := cmp.Diff(silence, storeSilence(silence).public()); diff != "" {
		t.Error(diff)
	}
	route := *packtest.Full[policy.Route]()
	// Only a silence's match has this.
	route.Match.Stored, route.Exclude.Stored = false, false
	if diff := cmp.Diff(route, StoreRoute(route).policy()); diff != "" {
		t.Error(diff)
	}
}
