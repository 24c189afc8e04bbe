{{- define "crashfeed.config.nats" -}}
port: 4222
http_port: 8222
jetstream {
  store_dir: /data
  max_file_store: {{ .Values.nats.bundled.maxFileStore }}
  sync_interval: {{ .Values.nats.bundled.syncInterval | quote }}
}
{{ .Files.Get "files/subscriber.conf" }}
authorization {
  users: [
    {user: {{ .Values.nats.user | quote }}, password: $QUOTED_PASSWORD}
    {user: subscriber, password: $QUOTED_SUBSCRIBER_PASSWORD, permissions: $subscriber_permissions}
  ]
}
{{- end }}

{{- define "crashfeed.server.nats" -}}
# NATS parses a variable as it does its file, and would act on a quote or a backslash. So each byte is written as \xNN.
# Without a password for subscribers, theirs is one that nobody knows.
command:
  - sh
  - -ec
  - |
    quoted() { printf '"%s"' "$(od -An -v -tx1 | tr -d ' \n' | sed 's/../\\x&/g')"; }
    QUOTED_PASSWORD=$(printf %s "$PASSWORD" | quoted)
    QUOTED_SUBSCRIBER_PASSWORD=$(if [ -n "$SUBSCRIBER_PASSWORD" ]; then printf %s "$SUBSCRIBER_PASSWORD"; else head -c 32 /dev/urandom; fi | quoted)
    export QUOTED_PASSWORD QUOTED_SUBSCRIBER_PASSWORD
    exec nats-server --config /etc/crashfeed/nats.conf
env:
  - name: PASSWORD
    {{ include "crashfeed.bundledPassword" (list . "nats") }}
  - name: SUBSCRIBER_PASSWORD
    valueFrom:
      secretKeyRef:
        name: {{ .Values.nats.existingSecret | default (include "crashfeed.generatedSecret" .) | quote }}
        key: nats-subscriber-password
        optional: true
ports:
  - {name: nats, containerPort: 4222}
  - {name: monitor, containerPort: 8222}
startupProbe:
  httpGet: {path: /healthz, port: monitor}
  periodSeconds: 3
  timeoutSeconds: 5
  failureThreshold: 200
# After a full disk a stream takes no message until the server restarts, and only the whole check shows that.
livenessProbe:
  httpGet: {path: /healthz, port: monitor}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: "/healthz?js-server-only=true", port: monitor}
  timeoutSeconds: 5
{{- end }}

{{- define "crashfeed.config.redis" -}}
dir /data
appendonly yes
appendfsync everysec
save ""
maxmemory {{ .Values.redis.bundled.maxMemory }}
maxmemory-policy noeviction
{{- end }}

{{- define "crashfeed.server.redis" -}}
command: [redis-server, /etc/crashfeed/redis.conf, --requirepass, $(REDISCLI_AUTH)]
env:
  - name: REDISCLI_AUTH
    {{ include "crashfeed.bundledPassword" (list . "redis") }}
ports:
  - {name: redis, containerPort: 6379}
# Redis accepts connections before it has loaded its data.
startupProbe:
  exec:
    command: [redis-cli, -e, ping]
  periodSeconds: 5
  timeoutSeconds: 10
  failureThreshold: 120
livenessProbe:
  tcpSocket: {port: redis}
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}

{{- range $server := include "crashfeed.bundledServers" . | splitList " " | compact }}
{{- $values := (get $.Values $server).bundled }}
{{- $it := list $ $server }}
{{- $config := include (print "crashfeed.config." $server) $ }}
{{- $security := $.Values.podSecurityContext }}
{{- if and $values.runAsUser (not ($.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}
{{- $id := int $values.runAsUser }}
{{- $security = merge (dict "runAsUser" $id "runAsGroup" $id "fsGroup" $id "fsGroupChangePolicy" "OnRootMismatch") $security }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "crashfeed.metadata" $it | nindent 2 }}
data:
  {{ $server }}.conf: |
    {{- $config | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "crashfeed.metadata" $it | nindent 2 }}
spec:
  selector:
    {{- include "crashfeed.selector" $it | nindent 4 }}
  ports:
    - {name: {{ $server }}, port: {{ ternary 4222 6379 (eq $server "nats") }}, targetPort: {{ $server }}, appProtocol: tcp}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "crashfeed.metadata" $it | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "crashfeed.name" $it }}
  # The default, OrderedReady, would never replace a pod that a bad setting broke.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "crashfeed.selector" $it | nindent 6 }}
  template:
    metadata:
      {{- $annotations := merge (dict "checksum/config" (sha256sum $config)) $values.podAnnotations }}
      {{- include "crashfeed.podMetadata" (append $it (dict "podLabels" $values.podLabels "podAnnotations" $annotations)) | nindent 6 }}
    spec:
      {{- include "crashfeed.podSpec" (list $ $values) | nindent 6 }}
      automountServiceAccountToken: false
      securityContext:
        {{- toYaml $security | nindent 8 }}
      containers:
        - name: {{ $server }}
          {{- include "crashfeed.container" (list $ $values.image $values) | nindent 10 }}
          {{- include (print "crashfeed.server." $server) $ | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/crashfeed, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: {{ include "crashfeed.name" $it }}}
  {{- if not $values.persistence.enabled }}
        - {name: data, emptyDir: {}}
  {{- else }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $values.persistence.size | quote }}}
  {{- end }}
{{- end }}
