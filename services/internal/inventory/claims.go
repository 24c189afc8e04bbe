package inventory

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

// ClaimQuery selects PersistentVolumeClaims. An empty field selects all.
type ClaimQuery struct {
	Cluster    string
	Namespaces []string
	Name       string
	// Within is as in Query.
	Within   func(cluster, namespace string) bool
	Limit    int
	Continue string
}

// Claims returns one page of the claims that pods use, by namespace, name and cluster. It reads only the index.
func Claims(ctx context.Context, reader store.Reader, partitions int, q ClaimQuery) (client.List[client.Claim], error) {
	list := client.List[client.Claim]{Items: []client.Claim{}}
	p, err := newPage("claims", q.Limit, q.Continue)
	if err != nil {
		return list, err
	}
	var scope []string
	if len(q.Namespaces) == 1 {
		scope = slices.DeleteFunc([]string{q.Namespaces[0], q.Name}, func(name string) bool { return name == "" })
	}
	s := search{reader: reader, partitions: partitions}
	claims := map[string]client.Claim{}
	prefix := string(appendNames([]byte(byClaim), scope...))
	add := func(_ int, e store.Entry) {
		names := strings.Split(e.Index[len(byClaim):], "\x00")
		if len(names) == 5 && selects(q.Name, names[1]) && selects(q.Cluster, names[2]) &&
			(len(q.Namespaces) == 0 || slices.Contains(q.Namespaces, names[0])) && (q.Within == nil || q.Within(names[2], names[0])) {
			id := strings.Join(names[:3], "\x00")
			claims[id] = client.Claim{Namespace: names[0], Name: names[1], Cluster: names[2], Pods: append(claims[id].Pods, names[3])}
		}
	}
	sizes, err := s.measure(ctx, nil)
	if err == nil && sizes[outdated] > 0 {
		err = s.visitRecords(ctx, prefix, add)
	} else if err == nil {
		err = s.visit(ctx, []string{prefix}, add)
	}
	if err != nil {
		return list, err
	}
	list.Total = len(claims)
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(claims)), func(id string) bool { return id <= p.after.Index })
	if len(ids) > p.limit {
		ids = ids[:p.limit]
		list.Continue = p.token(store.Entry{Index: ids[p.limit-1]})
	}
	for _, id := range ids {
		claim := claims[id]
		// A pod that was made again under its name has two entries until the old one is removed.
		slices.Sort(claim.Pods)
		claim.Pods = slices.Compact(claim.Pods)
		list.Items = append(list.Items, claim)
	}
	return list, nil
}

func selects(wanted, name string) bool { return wanted == "" || wanted == name }
