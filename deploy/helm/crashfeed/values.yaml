# docs/deployment.md explains these.

# The cluster's name in events. Clusters that share a NATS need different names.
cluster: default
# The name of this cluster's context in your people's kubeconfigs. The commands in messages then carry --context.
commandContext: ""
# Watch only these namespaces, with a Role in each and no cluster-wide right. Empty means all.
namespaces: []
# Tells apart the releases that split one cluster. By default it is made of the release's namespace and name.
source: ""
# Run only the watcher and an emitter that writes Kubernetes Events, for a central NATS.
spoke: false
# Fixed once the streams exist, and the same in every release on one NATS.
partitions: 16

# The policy file of docs/configuration.md. Running pods take up a change without a restart.
# Write a secret as ${NAME}, and pass it in emitter.extraEnvFrom, or for a grant's token in api.extraEnvFrom.
# externalURL, to which messages link, is the address of the ingress unless you set it here.
policy: {}

logLevel: info
logFormat: json

image:
  # The images are REGISTRY/crashfeed and REGISTRY/crashfeed-STAGE.
  registry: ghcr.io/crashfeed
  # The chart's appVersion by default.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

fullnameOverride: ""
commonLabels: {}

# For the pods of the four stages, the hook and the test. Their images run as any user but root.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
# For every container.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

rbac:
  # false also generates no passwords or tokens, so it needs the existingSecret values.
  create: true

# The other stages take the same keys as the watcher from replicas on. Replicas spread over nodes unless you set
# topologySpreadConstraints. One watcher leads and the others stand by, so more than two gain nothing.
watcher:
  # Attach a redacted log tail to each incident. Grants get on pods/log.
  logs: false
  # Blame a changed ConfigMap. Grants list and watch on ConfigMaps, of which only a hash for each key is kept.
  configMaps: false
  # Keep crashfeed.io/in-use-pods on claims. Grants list, watch and patch on PersistentVolumeClaims.
  annotateClaims: false
  # Custom resources that own workloads, to grant get on: [{apiGroups: [argoproj.io], resources: [rollouts]}]
  customOwners: []
  replicas: 1
  # Every request in this file fits about 10,000 pods. See docs/performance.md for more.
  resources:
    requests: {cpu: 50m, memory: 64Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  extraEnv: []
  extraEnvFrom: []
  extraVolumes: []
  extraVolumeMounts: []
  serviceAccount: {create: true, name: "", annotations: {}}
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 2
    cpuUtilization: 80

classifier:
  replicas: 1
  resources:
    requests: {cpu: 20m, memory: 96Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  extraEnv: []
  extraEnvFrom: []
  extraVolumes: []
  extraVolumeMounts: []
  serviceAccount: {create: true, name: "", annotations: {}}
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 4
    cpuUtilization: 80
    # With enabled above, KEDA scales on the snapshots that wait in place of CPU.
    keda: {enabled: false, lagPerReplica: 1000}

emitter:
  # false writes no Kubernetes Events, and leaves the emitter with no rights and no token.
  kubernetesEvents: true
  replicas: 1
  resources:
    requests: {cpu: 20m, memory: 48Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  extraEnv: []
  extraEnvFrom: []
  extraVolumes: []
  extraVolumeMounts: []
  serviceAccount: {create: true, name: "", annotations: {}}
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 4
    cpuUtilization: 80
    # With enabled above, KEDA scales on the events that wait in place of CPU.
    keda: {enabled: false, lagPerReplica: 500}

api:
  # token, or proxy if something in front lets in only those who may see everything. With proxy, also set networkPolicy.apiFrom.
  # Grants in policy.access need token.
  auth: token
  # A Secret with the two tokens, in place of generated ones.
  existingSecret: ""
  readTokenKey: read-token
  writeTokenKey: write-token
  service: {type: ClusterIP, port: 8080, annotations: {}}
  # Sidecars, such as the authenticating proxy of policy.proxy. They get securityContext unless they have their own.
  extraContainers: []
  # The port on which that proxy listens. The Service gains it, and the Ingress leads there.
  proxyPort: 0
  replicas: 1
  resources:
    requests: {cpu: 20m, memory: 48Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  extraEnv: []
  extraEnvFrom: []
  extraVolumes: []
  extraVolumeMounts: []
  serviceAccount: {create: true, name: "", annotations: {}}
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 4
    cpuUtilization: 80

ingress:
  enabled: false
  className: ""
  annotations: {}
  host: ""
  # The Secret with the host's certificate. Without TLS the tokens travel in clear.
  tlsSecret: ""

nats:
  # Your own servers, comma-separated and without a password, in place of the bundled one.
  url: ""
  # A Secret to log in with. For the bundled server it needs passwordKey, and replaces the generated passwords.
  # Its key nats-subscriber-password, if it has one, is the password of the user "subscriber".
  existingSecret: ""
  user: crashfeed
  passwordKey: nats-password
  # For your own servers, one of these in place of user and password.
  tokenKey: ""
  credentialsKey: ""
  # For your own servers: a Secret with the authority to trust, and if the keys are set a client certificate.
  tls: {existingSecret: "", caKey: ca.crt, certKey: "", keyKey: ""}
  # Copies of each stream: 3 on a NATS cluster. 0 leaves them as they are.
  streamReplicas: 0
  # Never create or change a stream.
  precreated: false
  bundled:
    # It needs a shell.
    image: nats:2.15.3-alpine
    # The streams reserve 1.7 GiB. Keep this below the volume's size.
    maxFileStore: 3GB
    # How often writes are forced to disk, and so how much a power failure can take. always is much slower.
    syncInterval: 1s
    persistence: {enabled: true, size: 4Gi, storageClass: ""}
    resources:
      requests: {cpu: 20m, memory: 96Mi}
    # The image would run as root. On OpenShift, or with null, podSecurityContext or the platform picks the user.
    runAsUser: 1000
    nodeSelector: {}
    tolerations: []
    affinity: {}
    priorityClassName: ""
    podAnnotations: {}
    podLabels: {}

redis:
  # Your own server, without a password, in place of the bundled one. Several for Sentinel or Cluster.
  url: ""
  # A Secret to log in with. For the bundled server it replaces the generated password.
  existingSecret: ""
  passwordKey: redis-password
  # From here to bundled, for your own server only.
  user: ""
  sentinelMaster: ""
  sentinelPasswordKey: ""
  cluster: false
  tls: {existingSecret: "", caKey: ca.crt, certKey: "", keyKey: ""}
  bundled:
    image: redis:8.8.2-alpine
    # Past it, writes are refused and snapshots wait in NATS. Nothing is evicted.
    maxMemory: 1gb
    persistence: {enabled: true, size: 4Gi, storageClass: ""}
    resources:
      requests: {cpu: 20m, memory: 64Mi}
    # The image would run as root. On OpenShift, or with null, podSecurityContext or the platform picks the user.
    runAsUser: 999
    nodeSelector: {}
    tolerations: []
    affinity: {}
    priorityClassName: ""
    podAnnotations: {}
    podLabels: {}

# The Job that runs before each install and upgrade, and the pods of helm test.
hook:
  # Refuse a policy whose sinks name a variable or file that the emitter lacks. The Job then takes the emitter's
  # extraEnv, extraEnvFrom and extraVolumes, so set it to false if those cannot be had before the release is applied.
  checkSecrets: true
  resources:
    requests: {cpu: 20m, memory: 32Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}

generatedSecret:
  # Helm needs the right to list ConfigMaps for this. helm template, and so Argo CD, always leaves the Secret.
  deleteOnUninstall: true

networkPolicy:
  enabled: true
  # Peers that may reach the api, whose metrics are on the same port. Empty means anyone.
  apiFrom: []
  # Peers that may reach every stage's metrics, and so the api too. Empty means anyone, but for the api only apiFrom.
  metricsFrom: []
  # Peers that may reach the bundled NATS besides the stages: your subscribers.
  natsFrom: []

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: {enabled: false, interval: 30s, labels: {}}
  prometheusRule: {enabled: false, labels: {}}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
  # Where KEDA reads the lag, such as http://prometheus-operated.monitoring:9090
  prometheusURL: ""
