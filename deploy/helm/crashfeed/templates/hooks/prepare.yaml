{{- /* Before an install or upgrade changes anything, a Job checks the policy and creates the Secret or adds the keys that it lacks. */}}

{{- define "crashfeed.prepareMetadata" -}}
{{ include "crashfeed.metadata" (list . "prepare") }}
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}

{{- $generate := include "crashfeed.needsGeneratedSecret" . }}
{{- $checkSecrets := and .Values.hook.checkSecrets (not .Values.spoke) }}
{{- $name := include "crashfeed.name" (list . "prepare") }}
{{- $container := include "crashfeed.container" (list . (include "crashfeed.image" (list . "crashfeed")) .Values.hook) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "crashfeed.prepareMetadata" . | nindent 2 }}
data:
  policy.yaml: |
    {{- include "crashfeed.policy" . | nindent 4 }}
{{- if $generate }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "crashfeed.prepareMetadata" . | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "crashfeed.prepareMetadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "crashfeed.generatedSecret" . }}], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "crashfeed.prepareMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "crashfeed.prepareMetadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "crashfeed.selector" (list . "prepare") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress: [{}]
{{- end }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "crashfeed.metadata" (list . "prepare") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 3
  # Ends a Job whose pod cannot start, before Helm's default timeout.
  activeDeadlineSeconds: 280
  # A failed Job stays for an hour, for its log.
  ttlSecondsAfterFinished: 3600
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: {containerName: check-policy, operator: In, values: [2]}
  template:
    metadata:
      {{- /* A mistake in the policy is the installer's to read, and no incident. */}}
      {{- $annotations := merge (dict "crashfeed.io/ignore" "true") .Values.hook.podAnnotations }}
      {{- include "crashfeed.podMetadata" (list . "prepare" (dict "podLabels" .Values.hook.podLabels "podAnnotations" $annotations)) | nindent 6 }}
    spec:
      {{- include "crashfeed.podSpec" (list . .Values.hook) | nindent 6 }}
      restartPolicy: Never
      automountServiceAccountToken: {{ not (empty $generate) }}
      {{- if $generate }}
      serviceAccountName: {{ $name }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: check-policy
          {{- $container | nindent 10 }}
          args: [config, check, /etc/crashfeed/policy/policy.yaml{{ if $checkSecrets }}, --secrets{{ end }}]
          {{- if $checkSecrets }}
          {{- /* Without the NATS login, whose Secret this Job may have yet to create. */}}
          {{- include "crashfeed.env" (list . "emitter" false) | nindent 10 }}
          {{- end }}
          volumeMounts:
            - {name: policy, mountPath: /etc/crashfeed/policy, readOnly: true}
            {{- with and $checkSecrets .Values.emitter.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- if $generate }}
        - name: create-secret
          {{- $container | nindent 10 }}
          args:
            - create-secret
            - --labels=app.kubernetes.io/name=crashfeed
            - {{ .Release.Namespace | quote }}
            - {{ include "crashfeed.generatedSecret" . }}
            - nats-password
            - nats-subscriber-password
            - redis-password
            - read-token
            - write-token
        {{- end }}
      volumes:
        - name: policy
          configMap: {name: {{ $name }}}
        {{- with and $checkSecrets .Values.emitter.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
