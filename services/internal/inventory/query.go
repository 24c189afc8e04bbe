package inventory

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/crashfeed/crashfeed/services/internal/inventory/internal/facts"
	"github.com/crashfeed/crashfeed/services/internal/selector"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

const (
	defaultLimit = 100
	maxLimit     = 1000
	// maxTerms bounds the index ranges that one label selector reads in each partition.
	maxTerms         = 64
	maxSelectorBytes = 4096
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
	Name string
	// Sort is created, name or restarts, with a leading - for descending. The default is -created.
	Sort     string
	Limit    int
	Continue string
}

// QueryError says which parameter of a query is wrong.
type QueryError struct {
	Parameter string
	Problem   string
}

func (e *QueryError) Error() string { return e.Parameter + ": " + e.Problem }

// condition holds for a pod that has an index entry with one of the prefixes, or if negated with none.
type condition struct {
	prefixes []string
	negated  bool
	// byAge is true if there is one prefix, and only the creation time follows it.
	byAge bool
	// size is the number of entries with those prefixes.
	size int
}

func equals(kind string, values ...string) condition {
	return condition{prefixes: []string{term(kind, values...)}, byAge: true}
}

func (q *Query) conditions() ([]condition, error) {
	all, err := labelConditions(q.LabelSelector)
	if err != nil {
		return nil, &QueryError{"labelSelector", err.Error()}
	}
	for _, field := range [][2]string{
		{byCluster, q.Cluster}, {byNamespace, q.Workload.Namespace},
		{byNode, q.Node}, {byStatus, strings.ToLower(facts.Escape(q.Status))},
	} {
		if field[1] != "" {
			all = append(all, equals(field[0], field[1]))
		}
	}
	if len(q.Namespaces) > 0 {
		anyOf := condition{byAge: len(q.Namespaces) == 1}
		for _, namespace := range q.Namespaces {
			anyOf.prefixes = append(anyOf.prefixes, term(byNamespace, namespace))
		}
		all = append(all, anyOf)
	}
	switch w := q.Workload; {
	case w.HasGlob():
		return nil, &QueryError{"workload", "pods are found by a workload's whole name, not by a glob"}
	case w.Kind != "":
		all = append(all, equals(byWorkload, w.Name, strings.ToLower(w.Kind)))
	case w.Name != "":
		all = append(all, condition{prefixes: []string{term(byWorkload, w.Name)}})
	}
	switch start, open := strings.CutSuffix(q.Name, "*"); {
	case strings.ContainsAny(start, "*\x00"):
		return nil, &QueryError{"name", "want a name, or the start of one followed by *"}
	case open:
		all = append(all, condition{prefixes: []string{byName + start}})
	case q.Name != "":
		all = append(all, condition{prefixes: []string{string(appendNames(nil, byName, q.Name))}, byAge: true})
	}
	return all, nil
}

func labelConditions(text string) ([]condition, error) {
	if len(text) > maxSelectorBytes {
		return nil, fmt.Errorf("longer than %d bytes", maxSelectorBytes)
	}
	requirements, err := labels.ParseToRequirements(text)
	if err != nil {
		return nil, err
	}
	var all []condition
	terms := 0
	for _, r := range requirements {
		key, op := facts.Escape(r.Key()), r.Operator()
		c := condition{negated: op == selection.NotEquals || op == selection.NotIn || op == selection.DoesNotExist}
		switch op {
		case selection.GreaterThan, selection.LessThan:
			return nil, fmt.Errorf("%q: want =, !=, in, notin, a key or !key", r.String())
		case selection.Exists, selection.DoesNotExist:
			c.prefixes = []string{term(byLabel, key)}
		default:
			for value := range r.Values() {
				c.prefixes = append(c.prefixes, term(byLabel, key, facts.Escape(value)))
			}
			c.byAge = len(c.prefixes) == 1
		}
		if terms += len(c.prefixes); terms > maxTerms {
			return nil, fmt.Errorf("more than %d keys and values", maxTerms)
		}
		all = append(all, c)
	}
	return all, nil
}

// page is the part of a query that says which of the matches to return.
type page struct {
	sort string
	// order is the prefix of the index that lists all pods in that order.
	order   string
	reverse bool
	limit   int
	// after is a position: an entry without its prefix.
	after store.Entry
}

var orders = map[string]string{"created": byCreation, "name": byName, "restarts": byRestarts}

func (q *Query) page() (page, error) {
	sort := cmp.Or(q.Sort, "-created")
	field, reverse := strings.CutPrefix(sort, "-")
	if orders[field] == "" {
		return page{}, &QueryError{"sort", "want created, name or restarts, with a leading - for descending"}
	}
	p, err := newPage(sort, q.Limit, q.Continue)
	p.order, p.reverse = orders[field], reverse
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
		return b.Compare(a)
	}
	return a.Compare(b)
}
