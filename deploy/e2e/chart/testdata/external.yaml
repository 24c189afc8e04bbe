namespaces: [shop, billing]
nats:
  url: tls://nats-0.example.test:4222,tls://nats-1.example.test:4222
  existingSecret: nats
  credentialsKey: crashfeed.creds
  tls: {existingSecret: nats-tls, certKey: tls.crt, keyKey: tls.key}
  streamReplicas: 3
redis:
  url: rediss://sentinel.example.test:26379
  existingSecret: redis
  user: crashfeed
  sentinelMaster: main
  sentinelPasswordKey: sentinel
  tls: {existingSecret: redis-tls}
api: {existingSecret: tokens}
