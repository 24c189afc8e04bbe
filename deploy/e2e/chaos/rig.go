package chaos

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// rig is two replicas of each service on a cluster, three NATS nodes and Redis, with a proxy before each server.
type rig struct {
	*harness.Install
	t           *failFast
	pager       *harness.StandIn
	kube        *harness.Kube
	kubeProxy   *harness.Proxy
	redisProxy  *harness.Proxy
	natsProxies []*harness.Proxy
	// home holds the service accounts, and namespaces the workloads.
	home       *harness.Namespace
	namespaces []*harness.Namespace
	replicas   map[string][]*harness.Program
	// always holds the failpoints that are on in every run of every program.
	always []string
	// emitterKills and emitterResumes belong to the fault that holds the emitters.
	emitterKills, emitterResumes []time.Time
}

func newRig(t *failFast, namespaces int, failpoints []string) *rig {
	r := &rig{t: t, kube: harness.StartKube(t), always: failpoints, replicas: map[string][]*harness.Program{}}
	r.Install = harness.NewInstall(t, harness.Setup{Build: harness.Chaos, NATSNodes: 3, RecoverAfter: recoverAfter, Thresholds: "blindAfter: 30s"})
	r.pager = r.AddPager("rate: unlimited")
	r.StartServers()
	r.kubeProxy, r.redisProxy = harness.StartProxy(t, r.kube.Addr), harness.StartProxy(t, r.Redis.Addr)
	var natsURLs []string
	for _, addr := range r.NATS.Addrs {
		proxy := harness.StartProxy(t, addr)
		r.natsProxies, natsURLs = append(r.natsProxies, proxy), append(natsURLs, "nats://"+proxy.Addr)
	}
	for i := range namespaces {
		r.namespaces = append(r.namespaces, r.kube.Namespace(t, fmt.Sprintf("team-%d", i)))
	}

	r.Env = append(r.Env, "CRASHFEED_NATS_URL="+strings.Join(natsURLs, ","), "CRASHFEED_NATS_REPLICAS=3",
		"CRASHFEED_REDIS_URL=redis://"+r.redisProxy.Addr, r.failpoints())
	r.home = r.kube.Namespace(t, "crashfeed")
	logins := map[string]harness.Login{
		harness.Watcher: r.home.Account(harness.Watcher, harness.LeaseRights, slices.Concat(harness.WatcherRights, harness.WatcherClusterRights)),
		harness.Emitter: r.home.Account(harness.Emitter, nil, harness.EmitterRights),
	}
	for _, service := range []string{harness.Watcher, harness.Classifier, harness.Emitter, harness.API} {
		var env []string
		if login, ok := logins[service]; ok {
			login.Addr = r.kubeProxy.Addr
			env = []string{"KUBECONFIG=" + r.kube.Kubeconfig(t, login)}
		}
		r.replicas[service] = []*harness.Program{r.Service(service, env...), r.Service(service, env...)}
	}
	return r
}

func (r *rig) programs() (all []*harness.Program) {
	for _, replicas := range r.replicas {
		all = append(all, replicas...)
	}
	return all
}

func (r *rig) failpoints(more ...string) string {
	return "CRASHFEED_FAILPOINTS=" + strings.Join(slices.Concat(r.always, more), ",")
}

// start waits only until the replica handles signals. Another fault may keep it from being ready.
func (r *rig) start(replica *harness.Program) {
	replica.Start()
	replica.AwaitOK("/metrics")
}

func (r *rig) noteKill(service string) {
	if service == harness.Emitter {
		r.emitterKills = append(r.emitterKills, time.Now())
	}
}

func (r *rig) watchers() (leader, standby *harness.Program) {
	return harness.AwaitLeader(r.t, r.replicas[harness.Watcher][0], r.replicas[harness.Watcher][1])
}

// awaitRecovery waits until a new crash has come out in every namespace, and every partition has had a full list.
func (r *rig) awaitRecovery() {
	read := r.NATS.Stream(harness.Events).CachedInfo().State.LastSeq
	flowing := map[string]bool{}
	harness.Await(r.t, "crashes in every namespace", func() error {
		for _, message := range r.NATS.ReadEvents(read) {
			if read = message.Sequence; message.Event.Crash != nil {
				flowing[message.Event.Crash.Namespace] = true
			}
		}
		return harness.Want(len(flowing), len(r.namespaces))
	})
	harness.AwaitSynced(r.t, r.replicas[harness.API][0], 1)
	// The list's crashes may still wait for their logs, and until then only Redis knows how many restarts came before them.
	const logWait = 3 * time.Second
	r.t.sleep(logWait)
}

// observe reads what has come out. It reads the stream last, so that nothing else is ahead of it.
func (r *rig) observe(o *outcome) error {
	api := r.replicas[harness.API][0]
	var podsErr, incidentsErr error
	o.pods, podsErr = listAll[client.Pod](api, "pods")
	o.incidents, incidentsErr = listAll[event.Incident](api, "incidents")
	o.kubeEvents = nil
	for _, ns := range r.namespaces {
		o.kubeEvents = append(o.kubeEvents, ns.Events()...)
	}
	o.webhook, o.pager = r.Webhook.Accepted(), r.pager.Told()
	var read uint64
	if len(o.stream) > 0 {
		read = o.stream[len(o.stream)-1].Sequence
	}
	o.stream = append(o.stream, r.NATS.ReadEvents(read)...)
	return errors.Join(podsErr, incidentsErr)
}

func listAll[V any](api *harness.Program, resource string) (all []V, err error) {
	for next := ""; ; {
		page, err := harness.GetJSON[client.List[V]](api, "/api/v1/"+resource+"?limit=1000&continue="+url.QueryEscape(next))
		all, next = append(all, page.Items...), page.Continue
		if err != nil || next == "" {
			return all, err
		}
	}
}
