package scenarios

import (
	"cmp"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// world is the namespace data, with the app db in it, and whatever else a case adds.
type world struct {
	*app
	apps  []*app
	other []runtime.Object
}

func newWorld(changes ...func(*world)) *world {
	w := &world{app: newApp("data/db")}
	w.service.Spec.ClusterIP, w.service.Spec.ClusterIPs = "10.96.0.7", []string{"10.96.0.7", "fd00::7"}
	for _, change := range changes {
		change(w)
	}
	return w
}

func (w *world) add(path string) *app {
	w.apps = append(w.apps, newApp(path))
	return w.apps[len(w.apps)-1]
}

func (w *world) addService(path string, selector labels, ports ...corev1.ServicePort) *corev1.Service {
	s := &corev1.Service{ObjectMeta: metaOf(path), Spec: corev1.ServiceSpec{Selector: selector, Ports: ports}}
	w.other = append(w.other, s)
	return s
}

func (w *world) all() []runtime.Object {
	all := append(w.objects(), w.other...)
	for _, a := range w.apps {
		all = append(all, a.objects()...)
	}
	return all
}

type changes = []func(*world)

func down(w *world) { setReady(w.pods[0], false, start) }
func headless(w *world) {
	w.service.Spec.ClusterIP, w.service.Spec.ClusterIPs = corev1.ClusterIPNone, nil
}
func idle(w *world)       { w.scaleToZero() }
func secondPod(w *world)  { w.addPod() }
func noService(w *world)  { w.service = nil }
func udp(w *world)        { w.service.Spec.Ports[0].Protocol = corev1.ProtocolUDP }
func undeclared(w *world) { w.container().Ports = nil }

func selecting(selector labels) func(*world) {
	return func(w *world) { w.service.Spec.Selector = selector }
}

func forwarding(ports ...corev1.ServicePort) func(*world) {
	return func(w *world) { w.service.Spec.Ports = ports }
}

func probing(number int32) func(*world) {
	return func(w *world) {
		w.container().ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(number)}}}
	}
}

// replicaOnly is a database whose operator has not yet labelled any pod as the leader.
func replicaOnly(w *world) {
	w.service.Spec.Selector["role"], w.pods[0].Labels["role"] = "leader", "replica"
}

func alias(to string) func(*world) {
	return func(w *world) {
		w.addService("shop/store", nil).Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: to}
	}
}

func refused(address string) string {
	return "FATAL dial tcp " + address + ": connect: connection refused"
}
func unknown(host string) string {
	return "FATAL dial tcp: lookup " + host + " on 10.96.0.10:53: no such host"
}

func TestAnAddressInALog(t *testing.T) {
	const (
		isDown      = "DependencyDown, StatefulSet data/db, "
		miswired    = "ServiceMisconfigured, Service data/db, "
		unreachable = "DependencyUnreachable, Endpoint db.data:80, db.data:80"
		unresolved  = "NameNotResolved, StatefulSet shop/web, "
		nameless    = "ERROR java.sql.SQLNonTransientConnectionException: Too many connections"
		overloaded  = "FATAL connect to db.data:80: too many connections"
	)
	for name, c := range map[string]struct {
		changes changes
		// log defaults to a refusal at db.data:80, and client to shop/web.
		log, client, want, says string
	}{
		"down":                          {changes: changes{down}, want: isDown + "db.data:80"},
		"ready":                         {want: unreachable},
		"one of two pods is ready":      {changes: changes{secondPod, down}, want: unreachable},
		"Services are not seen":         {changes: changes{down, noService}, want: unreachable},
		"scaled to zero":                {changes: changes{idle}, want: isDown + "db.data:80", says: "wants none"},
		"its pods are not created":      {changes: changes{func(w *world) { w.pods = nil }}, want: isDown + "db.data:80"},
		"its pods are left out":         {changes: changes{func(w *world) { w.pods, w.set.Status.ReadyReplicas = nil, 1 }}, want: unreachable},
		"its pod is being deleted":      {changes: changes{func(w *world) { w.pods[0].DeletionTimestamp = new(metav1.NewTime(start.Add(time.Hour))) }}, want: isDown + "db.data:80"},
		"a bare pod":                    {changes: changes{down, func(w *world) { w.pods[0].OwnerReferences, w.set.Name, w.set.Spec.Template.Labels = nil, "x", nil }}, want: "DependencyDown, Pod data/db-0, db.data:80"},
		"another selected one is ready": {changes: changes{down, func(w *world) { w.add("data/canary").label("app", "db") }}, want: unreachable},
		"no selector":                   {changes: changes{down, selecting(nil)}, want: unreachable},

		"a bare name":                    {changes: changes{down}, client: "data/web", log: refused("db:80"), want: isDown + "db:80"},
		"a bare name elsewhere":          {changes: changes{down}, log: refused("db:80"), want: "DependencyUnreachable, Endpoint db:80, db:80"},
		"with svc":                       {changes: changes{down}, log: refused("db.data.svc:80"), want: isDown + "db.data.svc:80"},
		"another cluster domain":         {changes: changes{down}, log: refused("db.data.svc.eu1.internal:80"), want: isDown + "db.data.svc.eu1.internal:80"},
		"a set of clusters":              {changes: changes{down}, log: refused("db.data.svc.clusterset.local:80"), want: "DependencyUnreachable, Endpoint db.data.svc.clusterset.local:80, db.data.svc.clusterset.local:80"},
		"a name on the internet":         {changes: changes{down}, log: refused("db.data.example.com:80"), want: "DependencyUnreachable, Endpoint db.data.example.com:80, db.data.example.com:80"},
		"its IP":                         {changes: changes{down}, log: refused("10.96.0.7:80"), want: isDown + "10.96.0.7:80"},
		"its second IP":                  {changes: changes{down}, log: refused("[fd00::7]:80"), want: isDown + "[fd00::7]:80"},
		"another IP":                     {changes: changes{down}, log: refused("10.96.0.8:80"), want: "DependencyUnreachable, Endpoint 10.96.0.8:80, 10.96.0.8:80"},
		"its name led to another IP":     {changes: changes{down}, log: `FATAL Get "http://db.data:80/": dial tcp 192.0.2.1:80: connect: connection refused`, want: unreachable},
		"an ExternalName":                {changes: changes{down, alias("db.data.svc.cluster.local.")}, log: refused("store:80"), want: isDown + "store:80"},
		"an ExternalName for a stranger": {changes: changes{down, alias("db.data")}, log: refused("store:80"), want: "DependencyUnreachable, Endpoint store:80, store:80"},
		"an ExternalName for itself":     {changes: changes{alias("store.shop.svc.cluster.local")}, log: unknown("store"), want: unresolved + "store", says: "externalName"},
		"headless, on any port":          {changes: changes{down, headless}, log: refused("db.data:5432"), want: isDown + "db.data:5432"},
		"headless, with no name left":    {changes: changes{down, headless}, log: unknown("db.data"), want: isDown + "db.data"},
		"not headless, with no name":     {changes: changes{down}, log: unknown("db.data"), want: unresolved + "db.data", says: "although"},
		"one pod":                        {changes: changes{secondPod, down, headless}, log: refused("db-0.db.data:80"), want: isDown + "db-0.db.data:80", says: "at that address"},
		"its ready neighbour":            {changes: changes{secondPod, down, headless}, log: refused("db-1.db.data:80"), want: "DependencyUnreachable, Endpoint db-1.db.data:80, db-1.db.data:80"},
		"one pod, nearby":                {changes: changes{idle, headless}, client: "data/web", log: unknown("db-0.db"), want: isDown + "db-0.db"},

		"a port that is not offered":   {changes: changes{down}, client: "data/web", log: refused("db:3307"), want: "DependencyUnreachable, Endpoint db:3307, db:3307", says: "no port 3307, only 80"},
		"overloaded":                   {log: overloaded, want: "DependencyOverloaded, StatefulSet data/db, db.data:80"},
		"overloaded, by its JDBC URL":  {log: "INFO url=jdbc:mysql://db.data:80/shop\n" + nameless, want: "DependencyOverloaded, StatefulSet data/db, db.data:80"},
		"overloaded, of two JDBC URLs": {log: "INFO url=jdbc:mysql://db.data:80/a, jdbc:mysql://other/b\n" + nameless, want: "DependencyOverloaded, Endpoint"},
		"one of two is overloaded":     {changes: changes{func(w *world) { w.add("data/canary").label("app", "db") }}, log: overloaded, want: "DependencyOverloaded, Endpoint db.data:80, db.data:80"},

		"a wrong selector":                {changes: changes{selecting(labels{"app": "postgres"})}, want: miswired + "selector"},
		"a wrong selector, and down":      {changes: changes{selecting(labels{"app": "postgres"}), down}, want: isDown + "db.data:80"},
		"no leader just now":              {changes: changes{replicaOnly}, want: unreachable},
		"a wrong targetPort":              {changes: changes{forwarding(port(80, "9090"))}, want: miswired + "targetPort"},
		"a wrong name":                    {changes: changes{forwarding(port(80, "web")), undeclared}, want: miswired + "targetPort"},
		"a right name":                    {changes: changes{forwarding(port(80, "http"))}, want: unreachable},
		"no port is declared":             {changes: changes{forwarding(port(80, "9090")), undeclared}, want: unreachable},
		"an undeclared port is probed":    {changes: changes{forwarding(port(80, "9090")), probing(9090)}, want: unreachable},
		"another port is wrong":           {changes: changes{forwarding(port(81, "9090"), port(80, "8080"))}, want: unreachable},
		"UDP":                             {changes: changes{udp}, want: miswired + "protocol"},
		"UDP and TCP":                     {changes: changes{forwarding(port(80, "8080"), port(80, "8080")), udp}, want: unreachable},
		"a misspelt name":                 {changes: changes{func(w *world) { w.add("shop/stock") }}, log: unknown("stcok"), want: unresolved + "stcok", says: "Did you mean stock?"},
		"a name that lacks its namespace": {log: unknown("db"), want: unresolved + "db", says: "Did you mean db.data?"},
		"a name like none":                {changes: changes{func(w *world) { w.add("shop/stock") }}, log: unknown("payments"), want: unresolved + "payments", says: "Check its spelling"},
	} {
		for _, asLog := range []bool{true, false} {
			r, client := record(t), newApp(cmp.Or(c.client, "shop/web"))
			r.put(append(newWorld(c.changes...).all(), client.objects()...)...)
			r.wait(time.Minute)
			if text := cmp.Or(c.log, refused("db.data:80")); asLog {
				r.crash(client.pods[0], text)
			} else {
				crash(client.pods[0], r.now, text)
				r.put(client.pods[0])
			}
			if d := r.diagnosis("web"); brief(d) != c.want || !strings.Contains(d.Summary, c.says) {
				t.Errorf("%s (as a log: %t): got %+v, want %q, saying %q", name, asLog, d, c.want, c.says)
			}
		}
	}
}

func TestADependencyIsLookedAtAgainAtTheNextCrash(t *testing.T) {
	r, w, client := record(t), newWorld(), newApp("shop/web")
	r.put(append(w.all(), client.objects()...)...)
	crashes := func(want string) {
		t.Helper()
		r.restart(client.pods[0])
		r.wait(5 * time.Second)
		r.crash(client.pods[0], refused("10.96.0.7:80"))
		if got := brief(r.diagnosis("web")); !strings.HasPrefix(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	r.wait(time.Minute)
	crashes("DependencyUnreachable")
	down(w)
	r.put(w.pods[0])
	crashes("DependencyDown, StatefulSet data/db")

	r.restart(w.pods[0])
	if got := brief(r.diagnosis("web")); !strings.HasPrefix(got, "DependencyDown") {
		t.Fatalf("the culprit's recovery left %q", got)
	}
	heir := newApp("media/cache")
	heir.service.Spec.ClusterIP = w.service.Spec.ClusterIP
	heir.scaleToZero()
	r.put(heir.objects()...)
	r.remove(w.service)
	crashes("DependencyDown, StatefulSet media/cache")
}

func TestWhatIsSeenLateExplainsNothing(t *testing.T) {
	crashed := start.Add(-time.Hour)
	for name, c := range map[string]struct {
		change func(*world)
		want   string
	}{
		"down since before": {func(w *world) { setReady(w.pods[0], false, crashed.Add(-time.Minute)) }, "DependencyDown"},
		"back just after":   {func(w *world) { setReady(w.pods[0], true, crashed.Add(5*time.Second)) }, "DependencyDown"},
		"down only later":   {down, "DependencyUnreachable"},
		"replaced later":    {func(w *world) { setReady(w.pods[0], true, crashed.Add(time.Minute)) }, "DependencyUnreachable"},
		"broken now":        {selecting(labels{"app": "postgres"}), "DependencyUnreachable"},
		"created later": {func(w *world) {
			setReady(w.pods[0], false, longAgo.Time)
			w.service.CreationTimestamp.Time = start
		}, "DependencyUnreachable"},
	} {
		r, client := record(t), newApp("shop/web")
		r.put(append(newWorld(c.change).all(), client.objects()...)...)
		r.wait(time.Minute)
		crash(client.pods[0], crashed, refused("db.data:80"))
		r.put(client.pods[0])
		if got := brief(r.diagnosis("web")); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %s", name, got, c.want)
		}
	}
}

func TestAWorkloadIsNotItsOwnDependency(t *testing.T) {
	r, w := record(t), newWorld(headless)
	r.put(w.all()...)
	r.wait(time.Minute)
	r.crash(w.pods[0], refused("db:80"))
	if got := brief(r.diagnosis("db")); !strings.HasPrefix(got, "DependencyUnreachable") {
		t.Errorf("got %q", got)
	}
}

func TestADeploymentIsFoundAboveItsReplicaSet(t *testing.T) {
	r, w, client := record(t), newWorld(down), newApp("shop/web")
	deployment := &appsv1.Deployment{ObjectMeta: metaOf("data/postgres"), Spec: appsv1.DeploymentSpec{Template: w.set.Spec.Template}}
	set := &appsv1.ReplicaSet{ObjectMeta: metaOf("data/postgres-5d8f7c9b4"), Spec: appsv1.ReplicaSetSpec{Template: w.set.Spec.Template}}
	set.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(deployment, appsv1.SchemeGroupVersion.WithKind("Deployment"))}
	w.pods[0].OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))}
	r.put(append(client.objects(), deployment, set, w.pods[0], w.service)...)
	r.wait(time.Minute)
	r.crash(client.pods[0], refused("db.data:80"))
	if got := brief(r.diagnosis("web")); got != "DependencyDown, Deployment data/postgres, db.data:80" {
		t.Errorf("got %q", got)
	}
}

func TestPodsThatComeAndGoBetweenTwoCrashesAreSeen(t *testing.T) {
	r, w, client := record(t), newWorld(down), newApp("shop/web")
	r.put(append(w.all(), client.objects()...)...)
	r.wait(time.Minute)
	r.crash(client.pods[0], refused("db.data:80"))

	r.remove(w.set)
	r.remove(w.pods[0])
	next := newApp("data/next")
	r.put(next.set, next.pods[0])
	next.pods[0].Labels["app"] = "db"
	setReady(next.pods[0], false, r.now)
	r.put(next.pods[0])
	r.restart(client.pods[0])
	r.wait(time.Second)
	r.crash(client.pods[0], refused("db.data:80"))
	if got := brief(r.diagnosis("web")); got != "DependencyDown, StatefulSet data/next, db.data:80" {
		t.Errorf("got %q", got)
	}
}
