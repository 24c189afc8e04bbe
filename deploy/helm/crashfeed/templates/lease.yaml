# The watcher would create this itself. It is here so that an uninstall removes it.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: {{ include "crashfeed.lease" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "crashfeed.labels" (list . "watcher") | nindent 4 }}
