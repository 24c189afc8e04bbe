package inventory

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/crashfeed/crashfeed/services/internal/selector"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

const (
	defaultLimit = 100
	maxLimit     = 1000
)

// Query selects pods. An empty field selects all.
type Query struct {
	Cluster    string
	Namespaces []string
	Node       string
	// Status is kubectl's column, in any case.
	Status string
	// Workload may hold no glob.
	Workload      selector.Workload
	LabelSelector string
	// Name is a whole name, or the start of one followed by *.
	Name   string
	Within Within
	// Sort is created, name or restarts, with a leading - for descending. The default is -created.
	Sort     string
	Limit    int
	Continue string
}

// Within says which namespaces the caller may see. What lies in others is not counted either. Nil allows all.
type Within func(cluster, namespace string) bool

// QueryError says which parameter of a query is wrong.
type QueryError struct {
	Parameter string
	Problem   string
}

func (e *QueryError) Error() string { return e.Parameter + ": " + e.Problem }

// page is the part of a query that says which of the matches to return.
type page struct {
	sort    string
	order   order
	reverse bool
	limit   int
	// after is a position: what the pods are sorted by, and a key.
	after store.Entry
}

// order is what pods are sorted by.
type order string

const (
	createdOrder  order = "created"
	nameOrder     order = "name"
	restartsOrder order = "restarts"
)

func (q *Query) page() (page, error) {
	sort := cmp.Or(q.Sort, "-created")
	field, reverse := strings.CutPrefix(sort, "-")
	if by := order(field); by != createdOrder && by != nameOrder && by != restartsOrder {
		return page{}, &QueryError{"sort", "want created, name or restarts, with a leading - for descending"}
	}
	p, err := newPage(sort, q.Limit, q.Continue)
	p.order, p.reverse = order(field), reverse
	return p, err
}

func newPage(sort string, limit int, token string) (page, error) {
	p := page{sort: sort, limit: cmp.Or(limit, defaultLimit)}
	if p.limit < 1 || p.limit > maxLimit {
		return p, &QueryError{"limit", fmt.Sprintf("want 1 to %d", maxLimit)}
	}
	if token == "" {
		return p, nil
	}
	text, err := base64.RawURLEncoding.DecodeString(token)
	parts := strings.SplitN(string(text), " ", 3)
	if err != nil || len(parts) != 3 || parts[0] != sort {
		return p, &QueryError{"continue", "not from a list of this kind and order"}
	}
	p.after = store.Entry{Key: parts[1], Index: parts[2]}
	return p, nil
}

// token names a position, so a page follows on from the last whatever was added or removed meanwhile.
func (p page) token(last store.Entry) string {
	return base64.RawURLEncoding.EncodeToString([]byte(p.sort + " " + last.Key + " " + last.Index))
}

func (p page) compare(a, b store.Entry) int {
	if p.reverse {
		a, b = b, a
	}
	return cmp.Or(strings.Compare(a.Index, b.Index), strings.Compare(a.Key, b.Key))
}
