# The policy that kubeconfig.yaml mounts: see docs/configuration.md. A change takes effect without a restart.
sinks:
  - {name: log, type: stdout}
