{{- range $stage := include "crashfeed.stages" . | splitList " " }}
{{- $values := get $.Values $stage }}
{{- $it := list $ $stage }}
{{- $scaling := $values.autoscaling }}
{{- if $values.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "crashfeed.metadata" $it | nindent 2 }}
spec:
  {{- pick $values.disruptionBudget (ternary "minAvailable" "maxUnavailable" (hasKey $values.disruptionBudget "minAvailable")) | toYaml | nindent 2 }}
  # While NATS is away no pod is ready, which must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "crashfeed.selector" $it | nindent 6 }}
{{- end }}
{{- if ($scaling.keda).enabled }}
{{- $job := include "crashfeed.jobSelector" $ }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "crashfeed.metadata" $it | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "crashfeed.name" $it }}}
  minReplicaCount: {{ $scaling.minReplicas }}
  maxReplicaCount: {{ $scaling.maxReplicas }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ $.Values.monitoring.prometheusURL | quote }}
        # The api reports the lag, so it does not vanish with the stage that has it. Its replicas all say the same.
        {{- if eq $stage "classifier" }}
        query: max(crashfeed_api_classifier_lag_snapshots{ {{- $job -}} })
        {{- else if $.Values.spoke }}
        query: sum(crashfeed_emitter_lag_events{ {{- $job -}} })
        {{- else }}
        query: sum(max by (sink) (crashfeed_api_sink_lag_events{ {{- $job -}} }))
        {{- end }}
        threshold: {{ int $scaling.keda.lagPerReplica | quote }}
{{- else if $scaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "crashfeed.metadata" $it | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "crashfeed.name" $it }}}
  minReplicas: {{ $scaling.minReplicas }}
  maxReplicas: {{ $scaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $scaling.cpuUtilization }}}
{{- end }}
{{- end }}
