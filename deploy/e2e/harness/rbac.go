package harness

import (
	"path"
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
	Await(n.t, "the authorizer to learn of "+meta.Name, func() error {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + n.Name + ":" + account,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: scope, Verb: rules[0].Verbs[0], Group: rules[0].APIGroups[0], Resource: rules[0].Resources[0],
			},
		}}
		n.kube.Create(n.t, "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
		return Want(review.Status.Allowed, true)
	})
}
