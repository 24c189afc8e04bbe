{{- define "crashfeed.rules.watcher" -}}
- {apiGroups: [""], resources: [pods, events], verbs: [list, watch]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets, controllerrevisions], verbs: [list, watch]}
- {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [list, watch]}
- {apiGroups: [""], resources: [services, persistentvolumeclaims, resourcequotas, serviceaccounts], verbs: [list, watch]}
{{- if not .Values.namespaces }}
- {apiGroups: [""], resources: [nodes, namespaces, persistentvolumes], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
- {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
{{- end }}
{{- if .Values.watcher.configMaps }}
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
{{- end }}
{{- if .Values.watcher.logs }}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
{{- end }}
{{- if .Values.watcher.annotateClaims }}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [patch]}
{{- end }}
{{- range .Values.watcher.customOwners }}
- {apiGroups: {{ toJson .apiGroups }}, resources: {{ toJson .resources }}, verbs: [get]}
{{- end }}
{{- end }}

{{- define "crashfeed.rules.emitter" -}}
- {apiGroups: [""], resources: [events], verbs: [create, get, patch]}
{{- end }}

{{- /* The namespace's UID tells two clusters of one name apart. RBAC cannot limit create to a name. */}}
{{- define "crashfeed.rules.lease" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "crashfeed.lease" . }}], verbs: [get, update]}
- {apiGroups: [""], resources: [namespaces], resourceNames: [{{ .Release.Namespace | quote }}], verbs: [get]}
{{- end }}

{{- /* list $ STAGE RULES NAMESPACE. With no namespace, it grants them in the whole cluster. */}}
{{- define "crashfeed.grant" }}
{{- $ := first . }}
{{- $it := list $ (index . 1) }}
{{- $rules := index . 2 }}
{{- $namespace := last . }}
{{- $role := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $name := include "crashfeed.globalName" (list $ $rules) }}
{{- range $kind := list $role (print $role "Binding") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ quote $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "crashfeed.labels" $it | nindent 4 }}
{{- if eq $kind $role }}
rules:
  {{- include (print "crashfeed.rules." $rules) $ | nindent 2 }}
{{- else }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "crashfeed.serviceAccount" $it }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
{{- end }}

{{- range $stage := include "crashfeed.stages" . | splitList " " }}
{{- $account := (get $.Values $stage).serviceAccount }}
{{- if $account.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "crashfeed.serviceAccount" (list $ $stage) }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "crashfeed.labels" (list $ $stage) | nindent 4 }}
  {{- with $account.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
{{- end }}

{{- if .Values.rbac.create }}
{{- include "crashfeed.grant" (list . "watcher" "lease" .Release.Namespace) }}
{{- range $namespace := .Values.namespaces | default (list "") }}
{{- include "crashfeed.grant" (list $ "watcher" "watcher" $namespace) }}
{{- if $.Values.emitter.kubernetesEvents }}
{{- include "crashfeed.grant" (list $ "emitter" "emitter" $namespace) }}
{{- end }}
{{- end }}
{{- end }}
