{{- /* Selects this release's series. */}}
{{- define "crashfeed.jobSelector" -}}
job="{{ include "crashfeed.fullname" . }}",namespace="{{ .Release.Namespace }}"
{{- end }}

{{- /* list $ COMPONENT LABELS */}}
{{- define "crashfeed.monitoringMetadata" -}}
{{- $metadata := include "crashfeed.metadata" (initial .) | fromYaml -}}
{{- toYaml (mergeOverwrite $metadata (dict "labels" (last .))) -}}
{{- end }}

{{- $stages := include "crashfeed.stages" . | splitList " " }}
{{- with .Values.monitoring }}
{{- if .serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "crashfeed.monitoringMetadata" (list $ "metrics" .serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "crashfeed.releaseSelector" $ | nindent 6 }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: {{ toJson $stages }}}
  endpoints:
    - port: http
      interval: {{ .serviceMonitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "crashfeed.fullname" $ }}}
{{- end }}
{{- if .prometheusRule.enabled }}
{{- $rules := $.Files.Get "files/alerts.yaml" | replace `job="crashfeed"` (include "crashfeed.jobSelector" $) | replace "< 16" (print "< " $.Values.partitions) | fromYaml }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "crashfeed.monitoringMetadata" (list $ "alerts" .prometheusRule.labels) | nindent 2 }}
spec:
  groups:
    {{- range $rules.groups }}
    {{- if has (trimPrefix "crashfeed-" .name) (append $stages "bus") }}
    {{- toYaml (list .) | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- if .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "crashfeed.monitoringMetadata" (list $ "dashboard" .dashboard.labels) | nindent 2 }}
data:
  crashfeed.json: |
    {{- $.Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
