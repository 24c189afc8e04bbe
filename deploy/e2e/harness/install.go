package harness

import (
	"slices"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
)

// Partitions is the default partition count.
const Partitions = 16

// The services.
const (
	Watcher    = "watcher"
	Classifier = "classifier"
	Emitter    = "emitter"
	API        = "api"
)

// The least rights that the services ask for. The tests grant no more, and so prove them enough.
var (
	WatcherRights = []rbacv1.PolicyRule{
		Allow("list watch", "", "pods events"),
		Allow("get", "", "pods/log"),
		Allow("list watch", "", "services configmaps"),
		Allow("list watch", "apps", "deployments replicasets statefulsets daemonsets controllerrevisions"),
		Allow("list watch", "batch", "jobs cronjobs"),
		Allow("get list watch", CustomGroup, "*"),
	}
	WatcherClusterRights = []rbacv1.PolicyRule{Allow("list watch", "", "nodes namespaces"), Allow("get", "", "namespaces")}
	LeaseRights          = []rbacv1.PolicyRule{Allow("get create update", "coordination.k8s.io", "leases")}
	EmitterRights        = []rbacv1.PolicyRule{Allow("create get patch", "", "events")}
)

// Install is the servers, the policy and the webhook that a set of programs share.
type Install struct {
	NATS    *NATS
	Redis   *Redis
	Webhook *Webhook
	// Policy is the policy file's path.
	Policy string
	// Env goes to each program that is prepared from now on. A later entry wins.
	Env []string

	t     testing.TB
	build Build
}

// Setup describes an Install.
type Setup struct {
	Build     Build
	NATSNodes int
	// RecoverAfter is the wait for a recovery, flapping or not.
	RecoverAfter time.Duration
	// Thresholds holds further ones, such as "blindAfter: 10s, unreadyAfter: 2s".
	Thresholds string
}

// NewInstall starts a webhook that gets crashes and incidents. It prepares NATS and Redis, and does not start them.
func NewInstall(t testing.TB, setup Setup) *Install {
	t.Helper()
	in := &Install{NATS: NewNATS(t, setup.NATSNodes), Redis: NewRedis(t), Webhook: StartWebhook(t), t: t, build: setup.Build}
	wait := setup.RecoverAfter.String()
	in.Policy = WriteFile(t, "policy.yaml", `
thresholds: {recoverAfter: `+wait+`, maxRecoverAfter: `+wait+`, `+setup.Thresholds+`}
sinks:
  - {name: hook, type: webhook, url: "`+in.Webhook.URL+`", events: [crash, incident]}
`)
	in.Env = []string{
		"CRASHFEED_NATS_URL=" + in.NATS.URL, "CRASHFEED_REDIS_URL=redis://" + in.Redis.Addr, "CRASHFEED_CONFIG=" + in.Policy,
		"CRASHFEED_WRITE_TOKEN=" + Token,
	}
	return in
}

// StartServers starts NATS and Redis.
func (in *Install) StartServers() {
	in.t.Helper()
	in.Redis.Start()
	in.NATS.Start()
}

// Service prepares a replica of a service, and does not start it.
func (in *Install) Service(name string, env ...string) *Program {
	in.t.Helper()
	return in.build.Program(in.t, "crashfeed-"+name, nil, slices.Concat(in.Env, env))
}

// StartReady starts the programs, and waits until all are ready.
func StartReady(programs ...*Program) {
	for _, p := range programs {
		p.Start()
	}
	for _, p := range programs {
		p.AwaitOK("/readyz")
	}
}
