{{- /* list $ COMPONENT... */}}
{{- define "crashfeed.peer" -}}
- podSelector:
    matchLabels:
      {{- include "crashfeed.releaseSelector" (first .) | nindent 6 }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: {{ toJson (rest .) }}}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $peers := .Values.networkPolicy }}
{{- $servers := include "crashfeed.bundledServers" . | splitList " " | compact }}
{{- range $component := concat (include "crashfeed.stages" . | splitList " ") $servers (list "test") }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "crashfeed.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "crashfeed.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- if eq $component "nats" }}
  ingress:
    - ports: [{port: 4222}]
      from:
        {{- include "crashfeed.peer" (list $ "watcher" "classifier" "emitter" "api") | nindent 8 }}
        {{- with $peers.natsFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  {{- else if eq $component "redis" }}
  ingress:
    - ports: [{port: 6379}]
      from:
        {{- include "crashfeed.peer" (list $ "classifier" "api") | nindent 8 }}
  {{- else }}
  {{- if ne $component "test" }}
  ingress:
    - ports: [{port: 8080}{{ if and (eq $component "api") $.Values.api.proxyPort }}, {port: {{ $.Values.api.proxyPort }}}{{ end }}]
      {{- with ternary $peers.apiFrom $peers.metricsFrom (eq $component "api") }}
      from:
        {{- include "crashfeed.peer" (list $ "test") | nindent 8 }}
        {{- toYaml (concat . $peers.metricsFrom | uniq) | nindent 8 }}
      {{- end }}
  {{- end }}
  egress:
    {{- if and (has $component (list "classifier" "api")) (eq (len $servers) 2) (not (and (eq $component "api") $.Values.api.extraContainers)) }}
    # 5353 is where OpenShift's DNS pods listen.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}, {port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]
    - ports: [{port: 4222}, {port: 6379}]
      to:
        {{- include "crashfeed.peer" (list $ "nats" "redis") | nindent 8 }}
    {{- else }}
    # The chart cannot know the addresses of the API server, the sinks, your own servers or a proxy's identity provider.
    - {}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
