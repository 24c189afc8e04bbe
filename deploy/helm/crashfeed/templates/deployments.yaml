{{- range $stage := include "crashfeed.stages" . | splitList " " }}
{{- $values := get $.Values $stage }}
{{- $it := list $ $stage }}
{{- $secrets := include "crashfeed.secretVolumes" $it | fromYaml }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "crashfeed.metadata" $it | nindent 2 }}
spec:
  {{- if not $values.autoscaling.enabled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  revisionHistoryLimit: 3
  strategy:
    {{- if eq $stage "classifier" }}
    # Classifiers share their records, and an old one would drop the fields that it does not know. Snapshots wait in NATS meanwhile.
    type: Recreate
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "crashfeed.selector" $it | nindent 6 }}
  template:
    metadata:
      {{- include "crashfeed.podMetadata" (append $it $values) | nindent 6 }}
    spec:
      {{- include "crashfeed.podSpec" (list $ $values) | nindent 6 }}
      serviceAccountName: {{ include "crashfeed.serviceAccount" $it }}
      automountServiceAccountToken: {{ or (eq $stage "watcher") (and (eq $stage "emitter") $values.kubernetesEvents) }}
      # The emitter takes up to 20 s to finish its sends.
      terminationGracePeriodSeconds: 40
      securityContext:
        {{- toYaml $.Values.podSecurityContext | nindent 8 }}
      topologySpreadConstraints:
        {{- with $values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "crashfeed.selector" $it | nindent 14 }}
        {{- end }}
      containers:
        - name: {{ $stage }}
          {{- include "crashfeed.container" (list $ (include "crashfeed.image" (list $ (print "crashfeed-" $stage))) $values) | nindent 10 }}
          {{- include "crashfeed.env" (append $it true) | nindent 10 }}
          ports:
            - {name: http, containerPort: 8080}
          # Fails while a stage has work and makes no progress.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if and (eq $stage "api") (semverCompare ">=1.30.0-0" $.Capabilities.KubeVersion.Version) }}
          # Keeps answering until the Service has dropped the pod.
          lifecycle:
            preStop:
              sleep: {seconds: 3}
          {{- end }}
          volumeMounts:
            {{- range prepend (keys $secrets | sortAlpha) "policy" }}
            - {name: {{ . }}, mountPath: /etc/crashfeed/{{ . }}, readOnly: true}
            {{- end }}
            {{- with $values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- range $values.extraContainers }}
        {{- toYaml (list (set (deepCopy .) "securityContext" (.securityContext | default $.Values.securityContext))) | nindent 8 }}
        {{- end }}
      volumes:
        - name: policy
          configMap: {name: {{ include "crashfeed.name" (list $ "policy") }}}
        {{- range $name, $source := $secrets }}
        - name: {{ $name }}
          secret: {{ toJson $source }}
        {{- end }}
        {{- with $values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
