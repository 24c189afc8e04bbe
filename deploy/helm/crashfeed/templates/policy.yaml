# The pods carry no checksum of this: they reload it.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "crashfeed.metadata" (list . "policy") | nindent 2 }}
data:
  policy.yaml: |
    {{- include "crashfeed.policy" . | nindent 4 }}
