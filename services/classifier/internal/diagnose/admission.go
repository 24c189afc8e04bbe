package diagnose

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// The API server's words for a pod that it refuses.
var (
	failedWebhook  = regexp.MustCompile(`failed calling (?:admission )?webhook "([^"]+)": (.*)`)
	denyingWebhook = regexp.MustCompile(`(?s)admission webhook "([^"]+)" denied the request:? ?(.*)`)
	exceededQuota  = regexp.MustCompile(`exceeded quota: ([\w.-]+), requested: (\S+), used: (\S+), limited: (\S+)`)
	missingAccount = regexp.MustCompile(`error looking up service account [\w-]+/([\w.-]+): .*not found`)
	// builtinDenials are those of the checks that are part of the API server. The first group is the detail.
	builtinDenials = []*regexp.Regexp{
		regexp.MustCompile(`violates (PodSecurity) "`),
		regexp.MustCompile(`ValidatingAdmissionPolicy '([^']+)'.* denied request`),
		regexp.MustCompile(`failed quota: [\w.-]+: must specify ([\w./,-]+)`),
		regexp.MustCompile(`(?:maximum|minimum) (\S+) usage per (?:Container|Pod|PersistentVolumeClaim) is`),
		regexp.MustCompile(`(\S+) max limit to request ratio per`),
		regexp.MustCompile(`no (PriorityClass) with name`),
		regexp.MustCompile(`pod rejected: (RuntimeClass) "`),
		regexp.MustCompile(`unable to validate against any (security context constraint)`),
	}
)

// notCreated reads the controller's newest refusal.
func notCreated(in *Input) *Result {
	if in.Cause != event.CreateFailed {
		return nil
	}
	said, facts := in.Message, &snapshot.Admission{}
	var condition *snapshot.Condition
	if w := in.Workload; w != nil {
		if condition = w.CreateFailure; w.Admission != nil {
			facts = w.Admission
		}
	}
	// A ReplicaSet's condition keeps the words of its first refusal, so only an Event shows that the obstacle is now another.
	if w := in.warning("FailedCreate"); w != nil && (condition == nil || !w.Last.Before(condition.Since)) {
		said = w.Message
	} else if condition != nil {
		said = condition.Message
	}

	// A webhook's answer may quote anything, so it is looked for first.
	if m := denyingWebhook.FindStringSubmatch(said); m != nil {
		return found(event.AdmissionDenied, event.Culprit{Kind: event.KindWebhook, Name: m[1]}, "",
			"Webhook "+m[1]+" refuses its pods. Change what it objects to"+prefixed(": ", m[2]), append(in.edit(), showWebhooks)...)
	}
	if m := failedWebhook.FindStringSubmatch(said); m != nil {
		return found(event.WebhookUnreachable, event.Culprit{Kind: event.KindWebhook, Name: m[1]}, "",
			"No pod is created, since the API server cannot call webhook "+m[1]+". Bring its server back, or remove its configuration. The error: "+m[2], showWebhooks)
	}
	if m := exceededQuota.FindStringSubmatch(said); m != nil {
		return quotaExceeded(in, facts, m[1], amounts(m[2]), amounts(m[3]), amounts(m[4]))
	}
	if m := missingAccount.FindStringSubmatch(said); m != nil {
		if facts.AccountPresence == snapshot.Exists || facts.Account != "" && facts.Account != m[1] {
			return nil
		}
		account := in.object("ServiceAccount", m[1])
		return found(event.ServiceAccountMissing, account, "", account.String()+" does not exist. Create it, or correct serviceAccountName.",
			kubectl(in.Namespace, "create", "serviceaccount", m[1]))
	}
	for _, denial := range builtinDenials {
		if m := denial.FindStringSubmatch(said); m != nil {
			_, why, _ := strings.Cut(said, "is forbidden: ")
			return found(event.AdmissionDenied, in.workload(), m[1], "The API server refuses its pods. Change what it objects to"+prefixed(": ", why), in.edit()...)
		}
	}
	return nil
}

var showWebhooks = kubectl("", "get", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "-o",
	"custom-columns=KIND:.kind,NAME:.metadata.name,WEBHOOKS:.webhooks[*].name,SERVICES:.webhooks[*].clientConfig.service.name")

// amounts reads a list such as "limits.cpu=2,pods=1".
func amounts(list string) (all []snapshot.Amount) {
	for item := range strings.SplitSeq(list, ",") {
		name, quantity, _ := strings.Cut(item, "=")
		all = append(all, snapshot.Amount{Resource: name, Quantity: quantity})
	}
	return all
}

func amountOf(all []snapshot.Amount, name string) string {
	if i := slices.IndexFunc(all, func(a snapshot.Amount) bool { return a.Resource == name }); i >= 0 {
		return all[i].Quantity
	}
	return ""
}

// quotaExceeded holds a refusal against the quota as it is now. A controller may not try again for a quarter of an hour.
func quotaExceeded(in *Input, facts *snapshot.Admission, name string, requested, used, hard []snapshot.Amount) *Result {
	var resources, figures []string
	seen := facts.AllQuotas || slices.ContainsFunc(facts.Quotas, func(q snapshot.Quota) bool { return q.Name == name })
	for _, want := range requested {
		limit := snapshot.Quota{Used: amountOf(used, want.Resource), Hard: amountOf(hard, want.Resource)}
		if i := slices.IndexFunc(facts.Quotas, func(q snapshot.Quota) bool { return q.Name == name && q.Resource == want.Resource }); i >= 0 {
			if now := facts.Quotas[i]; now.Used != "" {
				if limit = now; fits(want.Quantity, now) {
					continue
				}
			}
		} else if seen {
			continue
		}
		resources = append(resources, want.Resource)
		figures = append(figures, fmt.Sprintf("%s of %s, with %s of %s in use", want.Quantity, want.Resource, limit.Used, limit.Hard))
	}
	if resources == nil {
		return nil
	}
	return overQuota(in, name, strings.Join(resources, ", "), "The next pod needs "+strings.Join(figures, "; ")+".")
}

func overQuota(in *Input, name, resources, what string) *Result {
	quota := in.object("ResourceQuota", name)
	return found(event.QuotaExceeded, quota, resources, quota.String()+" has no room. "+what+" Raise the quota, or free some of it.",
		on(quota, "describe"), on(quota, "edit"))
}

// fits is false for figures that cannot be read.
func fits(quantity string, limit snapshot.Quota) bool {
	var parsed [3]resource.Quantity
	for i, text := range [...]string{quantity, limit.Used, limit.Hard} {
		// An exponent of millions would take minutes to compare, and no quota has one.
		if !plainQuantity.MatchString(text) {
			return false
		}
		parsed[i], _ = resource.ParseQuantity(text)
	}
	parsed[0].Add(parsed[1])
	return parsed[0].Cmp(parsed[2]) <= 0
}

var plainQuantity = regexp.MustCompile(`^\d{1,20}(\.\d{1,9})?([numk]|[KMGTPE]i?|e\d\d?)?$`)

// full reports whether a limit leaves room for nothing.
func full(limit snapshot.Quota) bool { return limit.Used != "" && !fits("1", limit) }
