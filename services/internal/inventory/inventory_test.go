package inventory_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/inventory"
	"github.com/crashfeed/crashfeed/services/internal/inventory/describe"
	"github.com/crashfeed/crashfeed/services/internal/selector"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/store"
	"github.com/crashfeed/crashfeed/services/internal/store/storetest"
)

const partitions = 16

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// item is the i-th pod of a cluster with ten pods to a workload and thirty to a node.
func item(i int) client.Pod {
	workload := fmt.Sprintf("service-%d", i/10)
	pod := client.Pod{
		Cluster: "prod", Namespace: fmt.Sprintf("team-%d", i/10%100), Name: fmt.Sprintf("%s-7d9f8c6b5-%05d", workload, i%10),
		UID: fmt.Sprintf("6f1c2a34-1111-4222-8333-%012d", i), Status: "Running", Ready: "1/1",
		Workload: event.Ref{APIVersion: "apps/v1", Kind: "Deployment", Name: workload, UID: fmt.Sprintf("0a1c2a34-1111-4222-8333-%012d", i/10)},
		Node:     fmt.Sprintf("node-%d", i/30), NodeIP: "10.0.0.7", PodIP: "10.1.2.3", CreatedAt: epoch.Add(time.Duration(i*7919%150_001) * time.Second),
		Labels: map[string]string{"app.kubernetes.io/name": workload, "pod-template-hash": "7d9f8c6b5", "tier": []string{"web", "db", "batch"}[i/10%3]},
		Containers: []client.Container{{
			Name: "app", Image: "registry.example/shop/" + workload + ":1.8.3", Ready: true, Ports: []client.Port{{Name: "http", Port: 8080, Protocol: "TCP"}},
			Resources: client.Resources{Requests: map[string]string{"cpu": "100m"}, Limits: map[string]string{"memory": "256Mi"}},
		}},
	}
	if i%17 == 0 {
		pod.Status, pod.Restarts, pod.Containers[0].Restarts = "CrashLoopBackOff", i%300, i%300
	}
	return pod
}

// observed is the snapshot that a watcher makes of the pod that the item describes.
func observed(p client.Pod) *snapshot.Pod {
	pod := &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodRunning, Reason: p.Status, HostIP: p.NodeIP, PodIP: p.PodIP}}
	pod.Labels = p.Labels
	for _, c := range p.Containers {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
			Name: c.Name, Image: c.Image, Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080, Protocol: corev1.ProtocolTCP}},
			Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{"cpu": resource.MustParse("100m")}, Limits: corev1.ResourceList{"memory": resource.MustParse("256Mi")},
			},
		})
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Ready: c.Ready, RestartCount: int32(c.Restarts), State: corev1.ContainerState{Running: new(corev1.ContainerStateRunning)},
		})
	}
	for _, claim := range p.Claims {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: source})
	}
	return &snapshot.Pod{
		Namespace: p.Namespace, Name: p.Name, UID: p.UID, Created: p.CreatedAt, Node: snapshot.PodNode{Name: p.Node},
		Chain: snapshot.Chain{Workload: p.Workload, Ignored: p.Ignored}, Inventory: describe.Pod(pod, p.Annotations),
	}
}

func apply(t testing.TB, s store.Store, partition int, writes ...store.Write) {
	t.Helper()
	head, err := s.Head(t.Context(), partition)
	must(t, err)
	after := store.Head{Checkpoint: store.Checkpoint{Sequence: head.Checkpoint.Sequence + 1}}
	must(t, s.Commit(t.Context(), partition, store.Batch{Expect: head.Checkpoint, Head: after, Writes: writes}))
}

func partitionOf(p client.Pod) int { return snapshot.PartitionOf(p.Cluster, p.Namespace, partitions) }

func add(t testing.TB, s store.Store, pods ...client.Pod) {
	t.Helper()
	writes := map[int][]store.Write{}
	for _, p := range pods {
		writes[partitionOf(p)] = append(writes[partitionOf(p)], inventory.Put(p.Cluster, observed(p).Listing()))
	}
	for partition := range writes {
		apply(t, s, partition, writes[partition]...)
	}
}

func list(t testing.TB, r store.Reader, q inventory.Query) client.List[client.Pod] {
	t.Helper()
	page, err := inventory.Pods(t.Context(), r, partitions, q)
	must(t, err)
	return page
}

func TestAPodComesBackAsItWasAndGoes(t *testing.T) {
	s, pod := storetest.New(t), item(17)
	add(t, s, pod)
	pod.Status, pod.Labels[`odd ",key=`], pod.Claims, pod.Ignored = `Init:"a b",<c>`, "é\x00", []string{"data-0", "logs"}, "ci"
	pod.Annotations = map[string]string{"owner": `"],<script>`}
	add(t, s, pod)
	same(t, "pods", []client.Pod{pod}, list(t, s, inventory.Query{Status: pod.Status}).Items)
	same(t, "pods with the old status", 0, list(t, s, inventory.Query{Status: "CrashLoopBackOff"}).Total)
	apply(t, s, partitionOf(pod), inventory.Remove(pod.Cluster, pod.UID))
	same(t, "after removal", client.List[client.Pod]{Items: []client.Pod{}}, list(t, s, inventory.Query{}))
}

func TestAPodWithoutAReadableDescriptionIsListed(t *testing.T) {
	s := storetest.New(t)
	for description, status := range map[string]string{"": "Pending", `{"later":1}`: "Pending", `["Running 0  ",{]`: "Running"} {
		apply(t, s, 0, inventory.Put("c", &snapshot.Listing{Name: "p", UID: "u", Phase: "Pending", Inventory: []byte(description)}))
		same(t, "pods", []client.Pod{{Cluster: "c", Name: "p", UID: "u", Status: status}}, list(t, s, inventory.Query{}).Items)
	}
}

func selected(t *testing.T, q inventory.Query, p client.Pod) bool {
	t.Helper()
	byLabels, err := labels.Parse(q.LabelSelector)
	must(t, err)
	is := func(wanted string, values ...string) bool { return wanted == "" || slices.Contains(values, wanted) }
	start, open := strings.CutSuffix(q.Name, "*")
	return is(q.Cluster, p.Cluster) && (len(q.Namespaces) == 0 || slices.Contains(q.Namespaces, p.Namespace)) &&
		is(q.Node, p.Node) && is(q.Status, p.Status, strings.ToLower(p.Status)) &&
		q.Workload.Matches(p.Namespace, p.Workload) && byLabels.Matches(labels.Set(p.Labels)) &&
		(q.Within == nil || q.Within(p.Cluster, p.Namespace)) && (is(q.Name, p.Name) || open && strings.HasPrefix(p.Name, start))
}

func TestPagesAgreeWithFilteringEveryPod(t *testing.T) { checkPages(t, storetest.New(t)) }

func checkPages(t *testing.T, s store.Store) {
	var pods []client.Pod
	for i := range 400 {
		pod := item(i)
		pod.Namespace, pod.Cluster, pod.CreatedAt = fmt.Sprint("team-", i%7), []string{"prod", "test"}[i%5/4], epoch.Add(time.Duration(i%50)*time.Minute)
		if i%4 == 0 {
			delete(pod.Labels, "tier")
		}
		if i%6 == 0 {
			pod.Name = fmt.Sprint("runner-", i%18) // Several namespaces have the name, and it is not the workload's.
		}
		pods = append(pods, pod)
	}
	add(t, s, pods...)
	t.Run("from the index", func(t *testing.T) { pagesAgree(t, s, pods, 200) })
	addAsReleased(t, s, pods[:300]...)
	t.Run("during an upgrade", func(t *testing.T) { pagesAgree(t, s, pods, 15) })
}

func pagesAgree(t *testing.T, s store.Reader, pods []client.Pod, queries int) {
	random := rand.New(rand.NewPCG(3, 4))
	maybe := func(values ...string) string {
		if random.IntN(6) > 0 {
			return ""
		}
		return values[random.IntN(len(values))]
	}
	for range queries {
		q := inventory.Query{
			Cluster: maybe("prod", "test"), Namespaces: strings.Fields(maybe("team-1", "team-2", "team-1 team-4 team-1")), Node: maybe("node-0", "node-1", "absent"),
			Status: maybe("Running", "crashloopbackoff"), Workload: selector.Stored(maybe("service-1", "deployment/service-1", "Job/service-1")),
			Name: maybe("service-1*", "*", "service-1", "runner-6", item(15).Name), Limit: 5 + random.IntN(100),
			LabelSelector: cmp.Or(maybe("tier=web", "tier!=web", "tier", "!tier"), maybe("tier in (db,web,db)", "tier notin (db,web),!x", "tier,tier!=db")),
			Sort:          []string{"", "created", "name", "-name", "restarts", "-restarts"}[random.IntN(6)],
		}
		if maybe("scoped") != "" {
			q.Within = func(cluster, namespace string) bool { return cluster == "test" || namespace < "team-3" }
		}
		var want, got []string
		for _, p := range pods {
			if selected(t, q, p) {
				want = append(want, p.UID)
			}
		}
		var items []client.Pod
		for {
			page := list(t, s, q)
			same(t, fmt.Sprintf("total and length of %+v", q), [2]int{len(want), min(q.Limit, len(want)-len(items))}, [2]int{page.Total, len(page.Items)})
			if items, q.Continue = append(items, page.Items...), page.Continue; q.Continue == "" {
				break
			}
		}
		field, descending := strings.CutPrefix(cmp.Or(q.Sort, "-created"), "-")
		if descending {
			slices.Reverse(items)
		}
		if !slices.IsSortedFunc(items, func(a, b client.Pod) int {
			return map[string]int{"created": a.CreatedAt.Compare(b.CreatedAt), "name": cmp.Compare(a.Name, b.Name), "restarts": a.Restarts - b.Restarts}[field]
		}) {
			t.Fatalf("%+v is out of order", q)
		}
		for _, p := range items {
			got = append(got, p.UID)
		}
		slices.Sort(got)
		same(t, fmt.Sprintf("pods of %+v", q), want, got)
	}
}

type countingReader struct {
	store.Reader
	records, entries int
}

func (r *countingReader) Get(ctx context.Context, table store.Table, keys []store.Key) ([][]byte, error) {
	r.records += len(keys)
	return r.Reader.Get(ctx, table, keys)
}

func (r *countingReader) Range(ctx context.Context, table store.Table, ranges []store.Range) ([][]store.Entry, error) {
	entries, err := r.Reader.Range(ctx, table, ranges)
	r.entries += len(slices.Concat(entries...))
	return entries, err
}

func (r *countingReader) Visit(ctx context.Context, table store.Table, ranges []store.Range, each func(int, store.Entry)) error {
	return r.Reader.Visit(ctx, table, ranges, func(partition int, e store.Entry) { r.entries++; each(partition, e) })
}

func TestAPageReadsLittle(t *testing.T) {
	s := storetest.New(t)
	var pods []client.Pod
	for i := range 3000 {
		pods = append(pods, item(i))
	}
	add(t, s, pods...)
	for _, q := range []inventory.Query{
		{}, {Sort: "name"}, {Status: "CrashLoopBackOff"}, {Namespaces: []string{"team-3"}, Status: "Running"},
		{Cluster: "prod", Workload: selector.Stored("service-123")}, {Name: "service-123-*"},
	} {
		r := &countingReader{Reader: s}
		q.Limit = 5
		same(t, "length", 5, len(list(t, r, q).Items))
		if r.records > 35 || r.entries > partitions*7 {
			t.Errorf("%+v read %d records and %d entries", q, r.records, r.entries)
		}
	}
}

func TestBadQueriesNameTheParameter(t *testing.T) {
	s := storetest.New(t)
	add(t, s, item(1), item(2))
	for q, want := range map[*inventory.Query]string{
		{Sort: "size"}: "sort", {Limit: -1}: "limit", {Limit: 1001}: "limit", {Continue: "!"}: "continue", {Workload: selector.Workload{Name: "x*"}}: "workload",
		{Name: "a*b"}: "name", {LabelSelector: "a in"}: "labelSelector", {LabelSelector: "a>1"}: "labelSelector",
		{LabelSelector: strings.Repeat("a,", 70) + "a"}:                          "labelSelector",
		{Sort: "name", Continue: list(t, s, inventory.Query{Limit: 1}).Continue}: "continue",
	} {
		_, err := inventory.Pods(t.Context(), s, partitions, *q)
		if bad, ok := errors.AsType[*inventory.QueryError](err); !ok || bad.Parameter != want {
			t.Errorf("%+v: got %v, want an error about %s", q, err, want)
		}
	}
}

func TestClaims(t *testing.T) {
	s, a, b, c := storetest.New(t), item(1), item(2), item(11)
	a.Claims, b.Claims, c.Claims = []string{"data", "data-2"}, []string{"data"}, []string{"data"}
	add(t, s, a, b, c)
	claims := func(q inventory.ClaimQuery) client.List[client.Claim] {
		page, err := inventory.Claims(t.Context(), s, partitions, q)
		must(t, err)
		return page
	}
	all := []client.Claim{
		{Cluster: "prod", Namespace: "team-0", Name: "data", Pods: []string{a.Name, b.Name}},
		{Cluster: "prod", Namespace: "team-0", Name: "data-2", Pods: []string{a.Name}},
		{Cluster: "prod", Namespace: "team-1", Name: "data", Pods: []string{c.Name}},
	}
	first := claims(inventory.ClaimQuery{Limit: 2})
	same(t, "first page", all[:2], first.Items)
	same(t, "last page", client.List[client.Claim]{Items: all[2:], Total: 3}, claims(inventory.ClaimQuery{Continue: first.Continue}))
	same(t, "one claim", all[:1], claims(inventory.ClaimQuery{Namespaces: []string{"team-0"}, Name: "data"}).Items)
	same(t, "two namespaces", all[2:], claims(inventory.ClaimQuery{Namespaces: []string{"team-1", "team-9"}}).Items)
	same(t, "another cluster", 0, claims(inventory.ClaimQuery{Cluster: "test"}).Total)
	within := func(cluster, namespace string) bool { return cluster == "prod" && namespace == "team-1" }
	same(t, "within a scope", client.List[client.Claim]{Items: all[2:], Total: 1}, claims(inventory.ClaimQuery{Within: within}))
	addAsReleased(t, s, a)
	same(t, "during an upgrade", all, claims(inventory.ClaimQuery{}).Items)
	apply(t, s, partitionOf(c), inventory.Remove(c.Cluster, c.UID))
	same(t, "after its last pod went", all[:1], claims(inventory.ClaimQuery{Name: "data"}).Items)
}

func TestAPodWithMoreClaimsThanARowHolds(t *testing.T) {
	s, pod := storetest.New(t), item(1)
	for i := range 100 {
		pod.Claims = append(pod.Claims, fmt.Sprintf("%0200d", i))
	}
	add(t, s, pod)
	page, err := inventory.Claims(t.Context(), s, partitions, inventory.ClaimQuery{Limit: 1})
	must(t, err)
	same(t, "claims", 100, page.Total)
	same(t, "the first", []client.Claim{{Cluster: "prod", Namespace: "team-0", Name: pod.Claims[0], Pods: []string{pod.Name}}}, page.Items)
}

func BenchmarkPut(b *testing.B) {
	pod := observed(item(1)).Listing()
	b.ReportAllocs()
	for b.Loop() {
		inventory.Put("prod", pod)
	}
	b.ReportMetric(float64(len(inventory.Put("prod", pod).Value)), "record-bytes")
	b.ReportMetric(float64(len(pod.Inventory)), "description-bytes")
}
