# docker compose up plays a bundled recording, and shows its incidents on http://127.0.0.1:8080.
# To watch a real cluster, add deploy/compose/kubeconfig.yaml: see docs/deployment.md.
name: crashfeed

x-build: &build
  context: .
  dockerfile: deploy/Dockerfile
  args:
    BINARIES: ${CRASHFEED_BINARIES:-source}

x-environment: &environment
  CRASHFEED_NATS_URL: nats://nats:4222
  CRASHFEED_REDIS_URL: redis://redis:6379
  CRASHFEED_CLUSTER: demo

# Each image has its own health check.
x-stage: &stage
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  environment: *environment
  depends_on:
    nats: {condition: service_healthy}
    redis: {condition: service_healthy}

x-server-check: &server-check
  interval: 10s
  timeout: 10s
  # A busy server fails a few checks, and one that is marked unhealthy fails the next docker compose up.
  retries: 12
  start_period: 2m

services:
  watcher:
    <<: *stage
    build: {<<: *build, target: watcher}
    environment:
      <<: *environment
      CRASHFEED_PLAY: demo

  classifier:
    <<: *stage
    build: {<<: *build, target: classifier}

  emitter:
    <<: *stage
    build: {<<: *build, target: emitter}
    environment:
      <<: *environment
      CRASHFEED_KUBERNETES_EVENTS: "false"
      # Marks what a sink gets, should you add one.
      CRASHFEED_DEMO: "true"

  api:
    <<: *stage
    build: {<<: *build, target: api}
    environment:
      <<: *environment
      # The demo holds no real data, so it takes no token.
      CRASHFEED_AUTH: proxy
      CRASHFEED_ALLOWED_HOSTS: api
    ports: ["127.0.0.1:${CRASHFEED_PORT:-8080}:8080"]

  nats:
    image: ${CRASHFEED_NATS_IMAGE:-nats:2.15.3-alpine}
    restart: unless-stopped
    command: [nats-server, --config, /etc/crashfeed-nats.conf]
    configs: [{source: nats, target: /etc/crashfeed-nats.conf}]
    volumes: ["nats:/data"]
    # For your own subscribers.
    ports: ["127.0.0.1:${CRASHFEED_NATS_PORT:-4222}:4222"]
    healthcheck:
      <<: *server-check
      # After a full disk a stream takes no message until the server restarts, and Compose restarts only what has ended.
      test:
        - CMD-SHELL
        - |
          answer=$$(printf 'GET /healthz HTTP/1.0\r\n\r\n' | nc 127.0.0.1 8222)
          case $$answer in *' 200 OK'*) exit 0 ;; *'write error'*) kill 1 ;; esac
          exit 1

  redis:
    image: ${CRASHFEED_REDIS_IMAGE:-redis:8.8.2-alpine}
    restart: unless-stopped
    command: [redis-server, --dir, /data, --appendonly, "yes", --maxmemory-policy, noeviction, --protected-mode, "no"]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *server-check
      test: [CMD, redis-cli, -e, ping]

configs:
  nats:
    content: |
      http: 127.0.0.1:8222
      jetstream {
        store_dir: /data
        max_file_store: 3GB
        sync_interval: 1s
      }

volumes:
  nats:
  redis:
