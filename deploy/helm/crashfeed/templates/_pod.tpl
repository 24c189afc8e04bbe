{{/* list $ COMPONENT VALUES. No version here, so that a new chart restarts no server. */}}
{{- define "crashfeed.podLabels" -}}
{{- $ := first . -}}
{{ include "crashfeed.selector" (initial .) }}
{{- with merge (dict) (last .).podLabels $.Values.commonLabels }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* list $ COMPONENT VALUES */}}
{{- define "crashfeed.podMetadata" -}}
labels:
  {{- include "crashfeed.podLabels" . | nindent 2 }}
{{- with (last .).podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* list $ VALUES. Service links are off because they would add variables named CRASHFEED_*. Every image is for Linux. */}}
{{- define "crashfeed.podSpec" -}}
enableServiceLinks: false
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
nodeSelector:
  {{- merge (dict) (last .).nodeSelector (dict "kubernetes.io/os" "linux") | toYaml | nindent 2 }}
{{- range $key, $value := pick (last .) "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ toYaml (dict $key $value) }}
{{- end }}
{{- end }}
{{- end }}

{{/* list $ IMAGE VALUES */}}
{{- define "crashfeed.container" -}}
{{- $values := (first .).Values -}}
image: {{ index . 1 | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- toYaml $values.securityContext | nindent 2 }}
resources:
  {{- toYaml (last .).resources | nindent 2 }}
{{- end }}

{{/* The policy file. */}}
{{- define "crashfeed.policy" -}}
{{- $policy := deepCopy .Values.policy -}}
{{- /* Helm reads YAML 1.1, in which the key "off" is a boolean. */ -}}
{{- if and (kindIs "map" $policy.logs) (hasKey $policy.logs "false") }}
{{- $_ := set $policy "logs" (set (omit $policy.logs "false") "off" (get $policy.logs "false")) }}
{{- end }}
{{- if not .Values.watcher.logs }}{{ $_ := set $policy "logs" false }}{{ end }}
{{- if not .Values.watcher.configMaps }}{{ $_ := set $policy "configMaps" false }}{{ end }}
{{- with .Values.ingress }}
{{- if and .enabled .host (not (contains "*" .host)) (not (hasKey $policy "externalURL")) }}
{{- $_ := set $policy "externalURL" (print (ternary "http" "https" (empty .tlsSecret)) "://" .host) }}
{{- end }}
{{- end }}
{{- toYaml $policy }}
{{- end }}
