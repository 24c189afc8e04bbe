{{- range $stage := include "crashfeed.stages" . | splitList " " }}
{{- $service := (get $.Values $stage).service | default (dict "type" "ClusterIP" "port" 8080) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "crashfeed.metadata" (list $ $stage) | nindent 2 }}
  {{- with $service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  selector:
    {{- include "crashfeed.selector" (list $ $stage) | nindent 4 }}
  ports:
    - {name: http, port: {{ $service.port }}, targetPort: http}
    {{- with (get $.Values $stage).proxyPort }}
    - {name: proxy, port: {{ . }}, targetPort: {{ . }}}
    {{- end }}
{{- end }}
