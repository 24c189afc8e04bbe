spoke: true
cluster: edge-1
nats: {url: "tls://hub.example.test:4222", existingSecret: hub, tokenKey: token}
monitoring: {serviceMonitor: {enabled: true}, prometheusRule: {enabled: true}}
