{{- /* What the schema cannot say in one clear line. */ -}}
{{- $v := .Values }}
{{- if and $v.spoke (not $v.nats.url) }}
{{- fail "spoke: set nats.url to the central NATS" }}
{{- end }}
{{- if and $v.spoke (eq $v.cluster "default") }}
{{- fail "spoke: set cluster to a name that no other cluster on that NATS has" }}
{{- end }}
{{- if and $v.spoke (or $v.ingress.enabled (not $v.emitter.kubernetesEvents)) }}
{{- fail "spoke: it has no api for ingress.enabled, and its emitter needs emitter.kubernetesEvents" }}
{{- end }}
{{- range $server := list "nats" "redis" }}
{{- if contains ":" (regexFind "[^/,]*@" (get $v $server).url) }}
{{- fail (printf "%s.url: put the password in a Secret, and name that in %s.existingSecret" $server $server) }}
{{- end }}
{{- end }}
{{- if and (not $v.nats.url) (or $v.nats.tokenKey $v.nats.credentialsKey $v.nats.tls.existingSecret $v.nats.precreated (gt (int $v.nats.streamReplicas) 1)) }}
{{- fail "nats.url: tokenKey, credentialsKey, tls, precreated and streamReplicas are for your own NATS, so set it" }}
{{- end }}
{{- if and (not $v.redis.url) (or $v.redis.user $v.redis.sentinelMaster $v.redis.cluster $v.redis.tls.existingSecret) }}
{{- fail "redis.url: user, sentinelMaster, cluster and tls are for your own Redis, so set it" }}
{{- end }}
{{- if and (or $v.nats.tokenKey $v.nats.credentialsKey) (not $v.nats.existingSecret) }}
{{- fail "nats.existingSecret: name the Secret that holds tokenKey or credentialsKey" }}
{{- end }}
{{- if and $v.redis.sentinelPasswordKey (not $v.redis.existingSecret) }}
{{- fail "redis.existingSecret: name the Secret that holds sentinelPasswordKey" }}
{{- end }}
{{- if and $v.ingress.enabled (not $v.ingress.host) }}
{{- fail "ingress.host: name the host" }}
{{- end }}
{{- if and (eq $v.api.auth "proxy") (or $v.policy.access $v.policy.proxy) }}
{{- fail "api.auth: leave it at token beside policy.access and policy.proxy, or removing those would let everyone in" }}
{{- end }}
{{- if and $v.api.proxyPort (not $v.api.extraContainers) }}
{{- fail "api.proxyPort: put the proxy that listens there in api.extraContainers" }}
{{- end }}
{{- if has (int $v.api.proxyPort) (list 8080 (int $v.api.service.port)) }}
{{- fail "api.proxyPort: the api itself has that port" }}
{{- end }}
{{- if and $v.policy.configMaps (not $v.watcher.configMaps) (ne (toString $v.policy.configMaps) "off") }}
{{- fail "policy.configMaps: no ConfigMap is read unless watcher.configMaps is true" }}
{{- end }}
{{- if and $v.policy.logs (not $v.watcher.logs) (ne (toString $v.policy.logs) "off") }}
{{- fail "policy.logs: no log is read unless watcher.logs is true" }}
{{- end }}
{{- range $stage := include "crashfeed.stages" . | splitList " " }}
{{- $scaling := (get $v $stage).autoscaling }}
{{- if gt (int $scaling.minReplicas) (int $scaling.maxReplicas) }}
{{- fail (printf "%s.autoscaling: minReplicas is more than maxReplicas" $stage) }}
{{- end }}
{{- if and ($scaling.keda).enabled (not (and $scaling.enabled $v.monitoring.prometheusURL $v.monitoring.serviceMonitor.enabled)) }}
{{- fail (printf "%s.autoscaling.keda: also set %s.autoscaling.enabled, monitoring.prometheusURL and monitoring.serviceMonitor.enabled" $stage $stage) }}
{{- end }}
{{- end }}
{{- if and $v.monitoring.prometheusRule.enabled (not $v.monitoring.serviceMonitor.enabled) }}
{{- fail "monitoring.prometheusRule: also set monitoring.serviceMonitor.enabled, whose job label the rules select" }}
{{- end }}
{{- if and $v.networkPolicy.enabled $v.networkPolicy.apiFrom $v.monitoring.serviceMonitor.enabled (not $v.networkPolicy.metricsFrom) (not $v.spoke) }}
{{- fail "networkPolicy.metricsFrom: name Prometheus, or apiFrom keeps it from the api's metrics" }}
{{- end }}
{{- if and (not $v.rbac.create) (include "crashfeed.needsGeneratedSecret" .) }}
{{- fail "rbac.create: generating passwords and tokens takes a Role, so set api.existingSecret, and for the bundled servers nats.existingSecret and redis.existingSecret" }}
{{- end }}
