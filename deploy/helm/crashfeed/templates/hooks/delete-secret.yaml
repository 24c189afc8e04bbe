{{- /*
Only Helm itself can run this hook. Argo CD fails on one whose object exists, and then cannot delete the app. It renders with
helm template, where lookup gives nothing at all, while against a cluster even an empty list is something.
*/}}
{{- if and (include "crashfeed.needsGeneratedSecret" .) .Values.generatedSecret.deleteOnUninstall (lookup "v1" "ConfigMap" .Release.Namespace "") }}
# Helm does not know the Secret that the hook created. On uninstall it replaces that with this empty one and deletes
# it, so no pod needs the right to delete Secrets.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "crashfeed.generatedSecret" . }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
