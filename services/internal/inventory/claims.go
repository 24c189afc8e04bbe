package inventory

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/inventory/internal/facts"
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

// Claims returns one page of the claims that pods use, by namespace, name and cluster.
func Claims(ctx context.Context, reader store.Reader, partitions int, q ClaimQuery) (client.List[client.Claim], error) {
	list := client.List[client.Claim]{Items: []client.Claim{}}
	p, err := newPage("claims", q.Limit, q.Continue)
	if err != nil {
		return list, err
	}
	claims, err := q.all(ctx, &search{reader: reader, partitions: partitions})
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
		// A pod that was made again under its name is there twice until the old one is removed.
		slices.Sort(claim.Pods)
		claim.Pods = slices.Compact(claim.Pods)
		list.Items = append(list.Items, claim)
	}
	return list, nil
}

// all returns the claims that match, each under what it is sorted by.
func (q *ClaimQuery) all(ctx context.Context, s *search) (map[string]client.Claim, error) {
	f, err := (&Query{Cluster: q.Cluster, Namespaces: q.Namespaces, Within: q.Within}).filter()
	if err != nil {
		return nil, err
	}
	sizes, err := s.measure(ctx, f)
	if err != nil {
		return nil, err
	}
	claims := map[string]client.Claim{}
	add := func(cluster, namespace, pod, names string) {
		for name := range facts.Items(names) {
			if name = facts.Unescape(name); q.Name == "" || q.Name == name {
				id := namespace + "\x00" + name + "\x00" + cluster
				claims[id] = client.Claim{Namespace: namespace, Name: name, Cluster: cluster, Pods: append(claims[id].Pods, strings.Clone(pod))}
			}
		}
	}
	var withMany []store.Key
	err = s.pass(ctx, f, sizes, func(key store.Key, r *row) {
		if r.claims == manyClaims {
			withMany = append(withMany, key)
		} else {
			add(r.cluster, r.namespace, r.name, r.claims)
		}
	})
	if err != nil {
		return nil, err
	}
	return claims, s.read(ctx, withMany, func(_ store.Key, record *stored) error {
		header, _, err := facts.Split(record.Facts)
		add(record.Cluster, record.Namespace, record.Name, header.Claims)
		return err
	})
}
