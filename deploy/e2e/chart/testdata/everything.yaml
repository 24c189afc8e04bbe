cluster: Prod_EU
partitions: 32
commonLabels: {team: platform}
image: {pullSecrets: [{name: pull}]}
policy:
  logs: {off: [payments]}
  sinks: [{name: ops, type: webhook, url: "${HOOK_URL}"}]
watcher:
  logs: true
  annotateClaims: true
  configMaps: true
  customOwners: [{apiGroups: [argoproj.io], resources: [rollouts]}]
  replicas: 2
  nodeSelector: {pool: system}
  tolerations: [{key: system, operator: Exists}]
  podLabels: {team: sre}
  disruptionBudget: {minAvailable: 1}
  extraEnv: [{name: CRASHFEED_LOG_LEVEL, value: debug}]
classifier:
  autoscaling: {enabled: true, keda: {enabled: true}}
emitter:
  autoscaling: {enabled: true, keda: {enabled: true}}
  extraEnvFrom: [{secretRef: {name: sinks}}]
  extraVolumes: [{name: authority, configMap: {name: authority}}]
  extraVolumeMounts: [{name: authority, mountPath: /authority}]
api:
  auth: proxy
  autoscaling: {enabled: true}
ingress: {enabled: true, className: internal, host: crashfeed.example.test, tlsSecret: web}
redis: {bundled: {persistence: {enabled: false}}}
networkPolicy:
  apiFrom: [{podSelector: {matchLabels: {app: proxy}}}]
  metricsFrom: [{podSelector: {matchLabels: {app: prometheus}}}]
  natsFrom: [{podSelector: {matchLabels: {app: subscriber}}}]
monitoring:
  serviceMonitor: {enabled: true, labels: {release: prometheus}}
  prometheusRule: {enabled: true}
  dashboard: {enabled: true}
  prometheusURL: http://prometheus.example.test:9090
