# After kubeconfig.yaml: joins kind's network, where the address in `kind get kubeconfig --internal` resolves.
services:
  watcher:
    networks: [default, kind]
  emitter:
    networks: [default, kind]

networks:
  kind:
    external: true
