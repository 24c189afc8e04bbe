package remote

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/instance"
)

type purpose int

const (
	reading purpose = iota
	changing
)

// place is the api that a command will call.
type place struct {
	url string
	// own is set if that is one of this user's processes.
	own instance.Instance
	// remark says where the answer comes from, if the user might think otherwise.
	remark string
	// assumed is true for the default address, which nobody named.
	assumed bool
}

func placeOf(i instance.Instance, sayWhich bool) place {
	at := place{url: i.URL(), own: i}
	if sayWhich || i.Kind == instance.Demo {
		at.remark = fmt.Sprintf("Using %s.", i)
	}
	return at
}

func placeAt(running []instance.Instance, address string) place {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	if i, ok := instance.At(running, address); ok {
		return placeOf(i, false)
	}
	return place{url: address}
}

func usualPlace(running []instance.Instance, variable string) place {
	if variable != "" {
		return placeAt(running, variable)
	}
	return place{url: defaultServer, assumed: true}
}

// locate finds the api that the flags, the variables and the kubeconfig mean.
func (s *server) locate(purpose purpose) (place, error) {
	running, variable := instance.List(), os.Getenv("CRASHFEED_SERVER")
	switch {
	case s.url != "":
		return placeAt(running, s.url), nil
	case s.dataDir != "":
		if i, ok := instance.In(running, s.dataDir); ok {
			return placeOf(i, false), nil
		}
		return place{}, instance.Refuse(running, "no `crashfeed run` of yours keeps its data in "+s.dataDir)
	case s.context == "" && (variable != "" || len(running) == 0):
		return usualPlace(running, variable), nil
	}

	onlyDemos := !slices.ContainsFunc(running, func(i instance.Instance) bool { return i.Kind != instance.Demo })
	if onlyDemos && s.context == "" {
		switch {
		case len(running) > 1:
			return place{}, instance.Refuse(running, "only demos are running")
		case purpose == changing:
			return place{}, instance.Refuse(running, "nothing was changed, because only a demo is running")
		}
		return placeOf(running[0], true), nil
	}

	cluster, err := instance.ClusterOf(s.kubeconfig, s.context)
	if err != nil {
		return place{}, instance.Refuse(running, fmt.Sprintf("cannot tell which cluster you mean (%v)", err))
	}
	switch found := instance.Of(running, cluster); {
	case len(found) == 1:
		return placeOf(found[0], cluster.Endpoint == "" || found[0].Kind == instance.DryRun), nil
	case len(found) > 1:
		return place{}, instance.Refuse(running, "more than one `crashfeed run` could be meant")
	case purpose == reading && (variable != "" || len(running) == 0):
		// A command pasted from an installed crashfeed's message has a --context with no run here, so it uses the usual api.
		at := usualPlace(running, variable)
		at.remark = cmp.Or(at.remark, fmt.Sprintf("No `crashfeed run` of yours watches context %s, so this asks the default api.", s.context))
		return at, nil
	}
	return place{}, instance.Refuse(running, "no `crashfeed run` of yours watches "+describeCluster(running, cluster))
}

func describeCluster(running []instance.Instance, cluster instance.Cluster) string {
	switch {
	case cluster.Context == "":
		return "this cluster"
	case slices.ContainsFunc(running, func(i instance.Instance) bool { return i.Context == cluster.Context }):
		return "the cluster that this kubeconfig calls " + cluster.Context
	}
	return "context " + cluster.Context
}
