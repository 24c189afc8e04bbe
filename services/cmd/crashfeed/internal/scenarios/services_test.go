package scenarios

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/services/watcher"
)

func TestScanFindsServicesThatLeadNowhere(t *testing.T) {
	const miswired = "db: ServiceMisconfigured, Service data/db, "
	neighbour := func(w *world) { w.add("data/cache") }
	renamed := func(w *world) { w.service.Name = "store" }
	extra := func(selector labels, p corev1.ServicePort) func(*world) {
		return func(w *world) { w.addService("data/extra", selector, p) }
	}
	declaring := func(ports ...corev1.ContainerPort) func(*world) {
		return func(w *world) { w.container().Ports = append(w.container().Ports, ports...) }
	}
	tiered := func(w *world) { w.label("tier", "backend") }
	for name, c := range map[string]struct {
		changes changes
		want    string
	}{
		"all is well": {changes{neighbour}, ""},

		"a wrong value":    {changes{neighbour, selecting(labels{"app": "postgres"})}, miswired + "selector"},
		"a wrong key":      {changes{selecting(labels{"application": "db"})}, miswired + "selector"},
		"a label too many": {changes{selecting(labels{"app": "db", "version": "v2"})}, miswired + "selector"},
		"another's label, without the port": {changes{selecting(labels{"app": "cache"}), func(w *world) {
			cache := w.add("data/cache")
			cache.container().Ports[0].ContainerPort, cache.service.Spec.Ports = 6379, []corev1.ServicePort{port(6379, "6379")}
		}}, miswired + "selector"},
		"another's label, with the port": {changes{neighbour, selecting(labels{"app": "cache"})}, ""},
		"the only one a value away":      {changes{neighbour, renamed, tiered, selecting(labels{"app": "db", "tier": "storage"})}, "db: ServiceMisconfigured, Service data/store, selector"},
		"two are a value away":           {changes{neighbour, renamed, selecting(labels{"app": "legacy"})}, ""},
		"one of them in spelling":        {changes{neighbour, extra(labels{"app": "d_b"}, port(80, "8080"))}, "db: ServiceMisconfigured, Service data/extra, selector"},
		"a value away, without the port": {changes{renamed, selecting(labels{"app": "legacy"}), forwarding(port(25, "25"))}, ""},
		"the other colour":               {changes{renamed, tiered, extra(labels{"app": "db", "tier": "green"}, port(80, "8080"))}, ""},
		"left over":                      {changes{extra(labels{"app": "legacy"}, port(80, "8080"))}, ""},
		"no selector":                    {changes{selecting(nil), forwarding(port(80, "9090"))}, ""},
		"no leader just now":             {changes{replicaOnly}, ""},
		"a leader":                       {changes{replicaOnly, func(w *world) { w.pods[0].Labels["role"] = "leader" }}, ""},
		"a pod that is scaled away":      {changes{extra(labels{"app": "db", "statefulset.kubernetes.io/pod-name": "db-2"}, port(80, "8080"))}, ""},
		"a wrong selector, and down":     {changes{selecting(labels{"app": "postgres"}), down}, ""},
		"ignored":                        {changes{selecting(labels{"app": "postgres"}), func(w *world) { w.set.Annotations = labels{"crashfeed.io/ignore": "true"} }}, ""},

		"a wrong number":         {changes{forwarding(port(80, "9090"))}, miswired + "targetPort"},
		"a forgotten targetPort": {changes{forwarding(corev1.ServicePort{Port: 80})}, miswired + "targetPort"},
		"a wrong name":           {changes{forwarding(port(80, "web"))}, miswired + "targetPort"},
		"a right name":           {changes{forwarding(port(80, "http"))}, ""},
		"no port is declared":    {changes{forwarding(port(80, "9090")), undeclared}, ""},
		"only a mesh's port is declared": {changes{undeclared, func(w *world) {
			proxy := corev1.Container{Name: "istio-proxy", Ports: []corev1.ContainerPort{{ContainerPort: 15090}}}
			w.pods[0].Spec.Containers = append([]corev1.Container{proxy}, w.pods[0].Spec.Containers...)
		}}, ""},
		"an undeclared port is probed":    {changes{forwarding(port(80, "9090")), probing(9090)}, ""},
		"a spare port":                    {changes{forwarding(port(80, "8080"), port(9090, "metrics"), port(443, "8443"))}, ""},
		"one of two ports misses its own": {changes{declaring(corev1.ContainerPort{ContainerPort: 9000}), forwarding(port(80, "8080"), port(9000, "9001"))}, miswired + "targetPort"},
		"a Service for metrics":           {changes{extra(labels{"app": "db"}, port(9090, "metrics"))}, ""},
		"a second Service that is wrong":  {changes{extra(labels{"app": "db"}, port(80, "8081"))}, "db: ServiceMisconfigured, Service data/extra, targetPort"},
		"the first of two is wrong":       {changes{forwarding(port(81, "8081")), extra(labels{"app": "db"}, port(80, "8080"))}, miswired + "targetPort"},
		"headless":                        {changes{headless, forwarding(port(80, "9090"))}, ""},

		"UDP":              {changes{udp}, miswired + "protocol"},
		"UDP to a name":    {changes{forwarding(port(80, "http")), udp}, miswired + "protocol"},
		"TCP to UDP":       {changes{func(w *world) { w.container().Ports[0].Protocol = corev1.ProtocolUDP }}, miswired + "protocol"},
		"UDP at both ends": {changes{udp, func(w *world) { w.container().Ports[0].Protocol = corev1.ProtocolUDP }}, ""},
		"UDP and TCP":      {changes{forwarding(port(80, "8080"), port(80, "8080")), udp}, ""},
		"StatsD":           {changes{declaring(corev1.ContainerPort{ContainerPort: 8125}), forwarding(port(8125, "8125")), udp}, ""},

		"scaled to zero":                {changes{idle}, "db: ScaledToZero, StatefulSet data/db"},
		"the same without a Service":    {changes{idle, noService}, ""},
		"the same beside one that runs": {changes{idle, func(w *world) { green := w.add("data/green"); green.label("app", "db"); green.service = nil }}, ""},
	} {
		objects := newWorld(c.changes...).all()
		if got := scan(t, dump(t, objects), true); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if got := scan(t, dump(t, objects), false); got != "" {
			t.Errorf("%s, without --all: got %q", name, got)
		}
	}
}

func TestAFullQuotaExplainsAMissingService(t *testing.T) {
	quota := func(used string) func(*world) {
		return func(w *world) {
			w.other = append(w.other, &corev1.ResourceQuota{ObjectMeta: metaOf("data/objects"), Status: corev1.ResourceQuotaStatus{
				Hard: corev1.ResourceList{corev1.ResourceServices: resource.MustParse("2")}, Used: corev1.ResourceList{corev1.ResourceServices: resource.MustParse(used)},
			}})
		}
	}
	neighbour := func(w *world) { w.add("data/cache") }
	for name, c := range map[string]struct {
		changes changes
		want    string
	}{
		"full":                 {changes{neighbour, noService, quota("2")}, "db: QuotaExceeded, ResourceQuota data/objects, services"},
		"with room":            {changes{neighbour, noService, quota("1")}, ""},
		"it has its Service":   {changes{neighbour, quota("2")}, ""},
		"it declares no port":  {changes{neighbour, noService, quota("2"), undeclared}, ""},
		"it only has metrics":  {changes{neighbour, noService, quota("2"), func(w *world) { w.container().Ports[0].Name = "metrics" }}, ""},
		"nobody has a Service": {changes{noService, quota("2")}, ""},
	} {
		objects := newWorld(c.changes...).all()
		if got := scan(t, supportBundle(t, objects), true); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if got := scan(t, dump(t, objects), true); got != "" {
			t.Errorf("%s, in a dump that may lack Services: got %q", name, got)
		}
	}
}

// supportBundle writes the objects of the namespace data as whole lists.
func supportBundle(t *testing.T, objects []runtime.Object) watcher.Input {
	t.Helper()
	root, lists := t.TempDir(), map[string][]runtime.Object{}
	for _, object := range objects {
		resource := strings.ToLower(reflect.TypeOf(object).Elem().Name()) + "s"
		lists[resource] = append(lists[resource], withKind(object))
	}
	for resource, items := range lists {
		directory := filepath.Join(root, "cluster-resources", resource)
		data, err := json.Marshal(items)
		must(t, err)
		must(t, os.MkdirAll(directory, 0o700))
		must(t, os.WriteFile(filepath.Join(directory, "data.json"), data, 0o600))
	}
	return watcher.Input{Name: root}
}

func TestTheWorkloadBehindAServiceLeadsItsClients(t *testing.T) {
	for _, fault := range []func(*world){idle, udp} {
		w := newWorld(fault)
		crash(w.add("apps/api").pods[0], start, refused("db.data:80"))
		findings := survey(t, dump(t, w.all()), true)
		if len(findings) != 2 || findings[0].Workload.Name != "db" || findings[0].Outage == nil || findings[1].Outage == nil {
			t.Errorf("want db and then api, as one outage: %+v", findings)
		}
	}
}
