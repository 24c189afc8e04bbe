package selector

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// cluster has namespaces that are named like kinds, and a kind that is named like a namespace.
var cluster = []string{
	"shop/Deployment/cart", "shop/StatefulSet/cart", "shop/Job/sync", "shop/Kafka/bus", "bank-eu/Deployment/cart",
	"job/Deployment/sync", "job/Deployment/runner", "job/Job/own", "kafka/StatefulSet/zk", "/Node/n1.example.com", "/Source/EU",
}

func workloadOf(path string) (string, event.Ref) {
	parts := strings.Split(path, "/")
	return parts[0], event.Ref{Kind: parts[1], Name: parts[2]}
}

func selected(s Selector) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(cluster), func(path string) bool { return !s.Matches(workloadOf(path)) }), " ")
}

func find(w Workload) (found []Workload) {
	for path := range strings.FieldsSeq(selected(Selector{w})) {
		found = append(found, Of(workloadOf(path)))
	}
	return found
}

func TestACommandGoesByWhatExists(t *testing.T) {
	const carts = "shop/Deployment/cart shop/StatefulSet/cart"
	const deployments = "shop/Deployment/cart bank-eu/Deployment/cart"
	for _, c := range []struct{ text, namespace, want string }{
		{"cart", "", carts + " bank-eu/Deployment/cart"},
		{"Cart ", "shop", carts},
		{"shop/cart", "", carts},
		{" Shop/Cart", "shop", carts},
		{"bank-*/c?rt", "", "bank-eu/Deployment/cart"},
		{"deploy/cart", "", deployments},
		{"deployments/cart", "", deployments},
		{"deployment.apps/cart", "", deployments},
		{"sts/cart", "shop", "shop/StatefulSet/cart"},
		{"shop/sts/cart", "", "shop/StatefulSet/cart"},
		{"StatefulSet shop/cart", "", "shop/StatefulSet/cart"},
		{"node n1.example.com", "", "/Node/n1.example.com"},
		{"*/*/n1*", "", ""},
		{"kafka/bus", "", "shop/Kafka/bus"},
		{"kafka/bus", "shop", "shop/Kafka/bus"},
		{"kafka/zk", "", "kafka/StatefulSet/zk"},
		{"job/runner", "", "job/Deployment/runner"},
		{"job/own", "", "job/Job/own"},
		{"job/sync", "shop", "shop/Job/sync"},
		{"Job/sync", "", "shop/Job/sync"},
		{"job/sync", "", "error: its first part is both a namespace and a kind; give three parts, as in job/Deployment/sync or shop/Job/sync"},
		{"job/*", "", "error: its first part is both a namespace and a kind; give three parts, as in job/*/* or */Job/*"},
		{"shop/cart", "job", `error: it names the namespace "shop", but "job" is asked for too`},
		{"shop/deploy/cart", "job", `error: it names the namespace "shop", but "job" is asked for too`},
	} {
		s, err := Parse(c.text)
		if err != nil {
			t.Fatal(err)
		}
		s, err = s.Resolve(find, c.namespace)
		got := selected(s)
		if err != nil {
			got = fmt.Sprint("error: ", err)
		}
		if got != c.want {
			t.Errorf("%q in %q: got %q, want %q", c.text, c.namespace, got, c.want)
		}
	}
}

func TestWhatIsYetToComeHasALikelierReading(t *testing.T) {
	for text, want := range map[string]string{
		"shop/new": "shop/*/new", "other/new": "other/*/new", "cj/new": "CronJob/new", "Redis/new": "Redis/new", "job/new": "job/*/new",
	} {
		s, _ := Parse(text)
		if s, err := s.Resolve(find); err != nil || s[0].String() != want {
			t.Errorf("%s: got %v (%v), want %s first", text, s, err, want)
		}
	}
}

func TestAPolicyTakesForAKindWhatCouldBeEither(t *testing.T) {
	for text, want := range map[string]string{
		"job/sync": "shop/Job/sync", "jobs/runner": "", "job/*/runner": "job/Deployment/runner", "*set/cart": "shop/StatefulSet/cart",
		"kafka/bus": "shop/Kafka/bus", "Kafka/*": "shop/Kafka/bus", "shop/sync": "shop/Job/sync", "*/n1*": "/Node/n1.example.com",
	} {
		if s, err := ParsePolicy(text); err != nil || selected(s) != want {
			t.Errorf("%s: got %q (%v), want %q", text, selected(s), err, want)
		}
	}
}

func TestWhatIsPrintedSelectsThatWorkload(t *testing.T) {
	for _, path := range cluster {
		printed := Of(workloadOf(path)).String()
		s, err := Parse(printed)
		if err == nil {
			s, err = s.Resolve(find)
		}
		if err != nil || selected(s) != path {
			t.Errorf("%s: got %q (%v)", printed, selected(s), err)
		}
	}
}

func TestWhatIsNoSelectorIsRefused(t *testing.T) {
	for _, text := range []string{"", " ", "/", "shop/", "/cart", "a//b", "a/b/c/d", "cart ledger", "cart,ledger", "cart-[ab]", "a\x00"} {
		if s, err := Parse(text); err == nil {
			t.Errorf("%q was read as %v", text, s)
		}
	}
}
