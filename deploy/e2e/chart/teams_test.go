package chart

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

func TestTeamsTokensAndProxyReachOnlyTheAPI(t *testing.T) {
	t.Parallel()
	r := render(t, "--set=ingress.enabled=true,ingress.host=crashfeed.example.com,api.proxyPort=4180",
		`--set-json=policy={"proxy": {"from": ["127.0.0.1/32"]}, "access": [{"name": "shop", "token": "${SHOP_TOKEN}", "namespaces": ["shop"]}]}`,
		`--set-json=api.extraEnvFrom=[{"secretRef": {"name": "team-tokens"}}]`,
		`--set-json=api.extraContainers=[{"name": "proxy", "image": "registry.example/proxy"}]`)
	containers := r.pod("api").Spec.Containers
	want(t, "who gets the tokens", []int{strings.Count(r.text, "team-tokens"), len(containers[0].EnvFrom)}, []int{1, 1})
	want(t, "the sidecar's security context", containers[1].SecurityContext, containers[0].SecurityContext)
	want(t, "the host is listed", strings.HasSuffix(r.env("api", "CRASHFEED_ALLOWED_HOSTS"), ",crashfeed.example.com"), true)
	want(t, "the Ingress's port", all[networkingv1.Ingress](r, "Ingress")[0].Spec.Rules[0].HTTP.Paths[0].Backend.Service.Port.Name, "proxy")
	for _, service := range all[corev1.Service](r, "Service") {
		last := service.Spec.Ports[len(service.Spec.Ports)-1]
		want(t, service.Name+" leads to the proxy", last.Name == "proxy" && last.TargetPort.IntVal == 4180, service.Name == "crashfeed-api")
	}
	for _, policy := range all[networkingv1.NetworkPolicy](r, "NetworkPolicy") {
		if policy.Name == "crashfeed-api" {
			want(t, "the proxy is reached", policy.Spec.Ingress[0].Ports[1].Port.IntVal, 4180)
			want(t, "and reaches its identity provider", policy.Spec.Egress, []networkingv1.NetworkPolicyEgressRule{{}})
		}
	}
}
