package harness

import (
	"path"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Allow is an RBAC rule. Verbs and resources are lists with spaces between.
func Allow(verbs, group, resources string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: strings.Fields(resources)}
}

// Account creates a service account with some rights in the namespace and others in the whole cluster.
func (n *Namespace) Account(name string, here, everywhere []rbacv1.PolicyRule) Login {
	n.t.Helper()
	n.kube.Create(n.t, n.core("serviceaccounts"), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}})
	n.grant(name, "Role", n.Name, here)
	n.grant(name, "ClusterRole", "", everywhere)
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 60 * 60))}}
	n.kube.Create(n.t, path.Join(n.core("serviceaccounts"), name, "token"), request)
	return Login{Addr: n.kube.Addr, Token: request.Status.Token, Namespace: n.Name}
}

func (n *Namespace) grant(account, kind, scope string, rules []rbacv1.PolicyRule) {
	n.t.Helper()
	if len(rules) == 0 {
		return
	}
	roles := "/apis/rbac.authorization.k8s.io/v1/cluster"
	if scope != "" {
		roles = n.collection("rbac.authorization.k8s.io/v1", "") + "/"
	}
	// With no kind in the body, a Role and its binding serve for the cluster-wide forms too.
	meta := metav1.ObjectMeta{Name: n.Name + "-" + account}
	n.kube.Create(n.t, roles+"roles", &rbacv1.Role{ObjectMeta: meta, Rules: rules})
	n.kube.Create(n.t, roles+"rolebindings", &rbacv1.RoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: n.Name, Name: account}},
	})
	n.awaitRight(account, scope, rules[0], true)
}

// Revoke takes rights in the whole cluster from an account, until restore is called. Watches that are open go on.
func (n *Namespace) Revoke(account string, resources ...string) (restore func()) {
	n.t.Helper()
	const roles = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
	whole := Get[rbacv1.ClusterRole](n.t, n.kube, path.Join(roles, n.Name+"-"+account))
	less, revoked := whole.DeepCopy(), rbacv1.PolicyRule{}
	less.Rules = nil
	for _, rule := range whole.Rules {
		for _, resource := range rule.Resources {
			one := rbacv1.PolicyRule{Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: []string{resource}}
			if slices.Contains(resources, resource) {
				revoked = one
			} else {
				less.Rules = append(less.Rules, one)
			}
		}
	}
	n.kube.Update(n.t, roles, less)
	n.awaitRight(account, "", revoked, false)
	return func() {
		n.kube.Update(n.t, roles, whole)
		n.awaitRight(account, "", revoked, true)
	}
}

func (n *Namespace) awaitRight(account, scope string, rule rbacv1.PolicyRule, allowed bool) {
	n.t.Helper()
	Await(n.t, "the authorizer to learn the rights of "+account, func() error {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + n.Name + ":" + account,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: scope, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0],
			},
		}}
		n.kube.Create(n.t, "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
		return Want(review.Status.Allowed, allowed)
	})
}
