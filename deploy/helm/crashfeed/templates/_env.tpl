{{/* list SECRET KEY */}}
{{- define "crashfeed.fromSecret" -}}
valueFrom: {secretKeyRef: {name: {{ first . | quote }}, key: {{ last . | quote }}}}
{{- end }}

{{/* list $ SERVER. The password of a bundled server. */}}
{{- define "crashfeed.bundledPassword" -}}
{{- $server := get (first .).Values (last .) -}}
{{- if $server.existingSecret -}}
{{ include "crashfeed.fromSecret" (list $server.existingSecret $server.passwordKey) }}
{{- else -}}
{{ include "crashfeed.fromSecret" (list (include "crashfeed.generatedSecret" (first .)) (printf "%s-password" (last .))) }}
{{- end -}}
{{- end }}

{{/* list $ read|write */}}
{{- define "crashfeed.token" -}}
{{- $api := (first .).Values.api -}}
{{- if $api.existingSecret -}}
{{ include "crashfeed.fromSecret" (list $api.existingSecret (get $api (printf "%sTokenKey" (last .)))) }}
{{- else -}}
{{ include "crashfeed.fromSecret" (list (include "crashfeed.generatedSecret" (first .)) (printf "%s-token" (last .))) }}
{{- end -}}
{{- end }}

{{/* Not empty if some pod reads the Secret that the hook creates. */}}
{{- define "crashfeed.needsGeneratedSecret" -}}
{{- range include "crashfeed.bundledServers" . | splitList " " | compact }}
{{- if not (get $.Values .).existingSecret }}true{{ end }}
{{- end }}
{{- if and (not .Values.spoke) (eq .Values.api.auth "token") (not .Values.api.existingSecret) }}true{{ end }}
{{- end }}

{{/* list $ SERVER */}}
{{- define "crashfeed.tlsEnv" -}}
{{- $server := last . }}
{{- $tls := (get (first .).Values $server).tls }}
{{- range $file, $key := dict "CA" $tls.caKey "CERT" $tls.certKey "KEY" $tls.keyKey }}
{{- if and $tls.existingSecret $key }}
- {name: CRASHFEED_{{ upper $server }}_{{ $file }}_FILE, value: /etc/crashfeed/{{ $server }}-tls/{{ $key }}}
{{- end }}
{{- end }}
{{- end }}

{{- define "crashfeed.natsEnv" -}}
{{- $nats := .Values.nats -}}
- {name: CRASHFEED_NATS_URL, value: {{ $nats.url | default (printf "nats://%s:4222" (include "crashfeed.name" (list . "nats"))) | quote }}}
{{- if not $nats.url }}
- {name: CRASHFEED_NATS_USER, value: {{ $nats.user | quote }}}
- name: CRASHFEED_NATS_PASSWORD
  {{ include "crashfeed.bundledPassword" (list . "nats") }}
{{- else if $nats.credentialsKey }}
- {name: CRASHFEED_NATS_CREDENTIALS_FILE, value: /etc/crashfeed/nats-login/{{ $nats.credentialsKey }}}
{{- else if $nats.tokenKey }}
- name: CRASHFEED_NATS_TOKEN
  {{ include "crashfeed.fromSecret" (list $nats.existingSecret $nats.tokenKey) }}
{{- else if $nats.existingSecret }}
- {name: CRASHFEED_NATS_USER, value: {{ $nats.user | quote }}}
- name: CRASHFEED_NATS_PASSWORD
  {{ include "crashfeed.fromSecret" (list $nats.existingSecret $nats.passwordKey) }}
{{- end }}
{{- with $nats.streamReplicas }}
- {name: CRASHFEED_NATS_REPLICAS, value: {{ quote . }}}
{{- end }}
{{- if $nats.precreated }}
- {name: CRASHFEED_NATS_PRECREATED, value: "true"}
{{- end }}
{{- include "crashfeed.tlsEnv" (list . "nats") }}
{{- end }}

{{- define "crashfeed.redisEnv" -}}
{{- $redis := .Values.redis -}}
- {name: CRASHFEED_REDIS_URL, value: {{ $redis.url | default (printf "redis://%s:6379" (include "crashfeed.name" (list . "redis"))) | quote }}}
{{- if not $redis.url }}
- name: CRASHFEED_REDIS_PASSWORD
  {{ include "crashfeed.bundledPassword" (list . "redis") }}
{{- else }}
{{- if $redis.existingSecret }}
- name: CRASHFEED_REDIS_PASSWORD
  {{ include "crashfeed.fromSecret" (list $redis.existingSecret $redis.passwordKey) }}
{{- end }}
{{- with $redis.sentinelPasswordKey }}
- name: CRASHFEED_REDIS_SENTINEL_PASSWORD
  {{ include "crashfeed.fromSecret" (list $redis.existingSecret .) }}
{{- end }}
{{- range $name, $value := dict "USER" $redis.user "SENTINEL_MASTER" $redis.sentinelMaster "CLUSTER" $redis.cluster }}
{{- if $value }}
- {name: CRASHFEED_REDIS_{{ $name }}, value: {{ quote $value }}}
{{- end }}
{{- end }}
{{- include "crashfeed.tlsEnv" (list . "redis") }}
{{- end }}
{{- end }}

{{- define "crashfeed.scopeEnv" -}}
- {name: CRASHFEED_CLUSTER, value: {{ .Values.cluster | quote }}}
{{- with .Values.namespaces }}
- {name: CRASHFEED_NAMESPACES, value: {{ join "," . | quote }}}
{{- end }}
{{- end }}

{{- define "crashfeed.env.watcher" -}}
{{ include "crashfeed.scopeEnv" . }}
- {name: CRASHFEED_SOURCE, value: {{ include "crashfeed.source" . | quote }}}
{{- with .Values.commandContext }}
- {name: CRASHFEED_COMMAND_CONTEXT, value: {{ quote . }}}
{{- end }}
- {name: CRASHFEED_LEASE_NAMESPACE, value: {{ .Release.Namespace | quote }}}
- {name: CRASHFEED_ANNOTATE_CLAIMS, value: {{ .Values.watcher.annotateClaims | quote }}}
{{- end }}

{{- define "crashfeed.env.classifier" -}}
{{ include "crashfeed.redisEnv" . }}
{{- end }}

{{- define "crashfeed.env.emitter" -}}
{{ include "crashfeed.scopeEnv" . }}
- {name: CRASHFEED_SINKS, value: {{ not .Values.spoke | quote }}}
- {name: CRASHFEED_KUBERNETES_EVENTS, value: {{ .Values.emitter.kubernetesEvents | quote }}}
{{- end }}

{{- define "crashfeed.env.api" -}}
{{ include "crashfeed.redisEnv" . }}
- {name: CRASHFEED_AUTH, value: {{ .Values.api.auth }}}
{{- if eq .Values.api.auth "token" }}
- name: CRASHFEED_READ_TOKEN
  {{ include "crashfeed.token" (list . "read") }}
- name: CRASHFEED_WRITE_TOKEN
  {{ include "crashfeed.token" (list . "write") }}
{{- end }}
{{- if or (eq .Values.api.auth "proxy") .Values.policy.proxy }}
{{- $service := include "crashfeed.name" (list . "api") }}
{{- $qualified := printf "%s.%s" $service .Release.Namespace }}
- {name: CRASHFEED_ALLOWED_HOSTS, value: {{ list $service $qualified (print $qualified ".svc") (print $qualified ".svc.cluster.local") .Values.ingress.host | compact | join "," | quote }}}
{{- end }}
{{- end }}

{{/* list $ STAGE WITH_LOGINS. Gives the stage's env and envFrom. The logins are the chart's variables that come from a Secret. */}}
{{- define "crashfeed.env" -}}
{{- $ := first . }}
{{- $stage := index . 1 }}
{{- $withLogins := last . }}
{{- $values := get $.Values $stage }}
{{- $env := print (include "crashfeed.natsEnv" $) "\n" (include (print "crashfeed.env." $stage) $) | fromYamlArray }}
{{- range $name, $value := dict "LISTEN" ":8080" "CONFIG" "/etc/crashfeed/policy/policy.yaml" "PARTITIONS" $.Values.partitions "LOG_LEVEL" $.Values.logLevel "LOG_FORMAT" $.Values.logFormat }}
{{- $env = append $env (dict "name" (print "CRASHFEED_" $name) "value" (toString $value)) }}
{{- end }}
{{- /* One in extraEnv replaces the chart's, since server-side apply refuses a name twice. */}}
{{- $replaced := dict }}
{{- range $values.extraEnv }}{{ $_ := set $replaced .name true }}{{ end -}}
env:
  {{- range $env }}
  {{- if and (not (hasKey $replaced .name)) (or $withLogins (not .valueFrom)) }}
  {{- toYaml (list .) | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- with $values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with $values.extraEnvFrom }}
envFrom:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* list $ STAGE. Gives the Secrets that the stage mounts, as the volume's source by its name. */}}
{{- define "crashfeed.secretVolumes" -}}
{{- $values := (first .).Values }}
{{- with $values.nats.credentialsKey }}
nats-login: {secretName: {{ $values.nats.existingSecret | quote }}, items: [{key: {{ quote . }}, path: {{ quote . }}}]}
{{- end }}
{{- with $values.nats.tls.existingSecret }}
nats-tls: {secretName: {{ quote . }}}
{{- end }}
{{- if and $values.redis.tls.existingSecret (has (last .) (list "classifier" "api")) }}
redis-tls: {secretName: {{ $values.redis.tls.existingSecret | quote }}}
{{- end }}
{{- end }}
