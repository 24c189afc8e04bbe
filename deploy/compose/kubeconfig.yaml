# Watches a real cluster, and writes Kubernetes Events to it:
#
#   export CRASHFEED_KUBECONFIG=$PWD/kubeconfig CRASHFEED_USER=$(id -u)
#   docker compose -f docker-compose.yaml -f deploy/compose/kubeconfig.yaml up
#
# The service "credentials" makes the passwords and the api's token, and prints a link that opens the page signed in.
# A project of its own, so that the demo's incidents stay out of it.
name: crashfeed-live

x-policy: &policy
  type: bind
  source: ${CRASHFEED_POLICY_DIR:-./deploy/compose/policy}
  target: /etc/crashfeed/policy
  read_only: true
  bind: {create_host_path: false}

x-kubeconfig: &kubeconfig
  type: bind
  source: ${CRASHFEED_KUBECONFIG:?name a kubeconfig file that has its credentials inside}
  target: /etc/crashfeed/kubeconfig
  read_only: true
  bind: {create_host_path: false}

x-credentials: &credentials credentials:/etc/crashfeed/credentials:ro

x-stage: &stage
  user: ${CRASHFEED_USER:?set it to the id of the user who owns the kubeconfig}
  volumes: [*policy, *credentials]
  environment: &environment
    CRASHFEED_CONFIG: /etc/crashfeed/policy/policy.yaml
    CRASHFEED_CLUSTER: ${CRASHFEED_CLUSTER:-default}
    CRASHFEED_NATS_USER: crashfeed
    CRASHFEED_NATS_PASSWORD_FILE: /etc/crashfeed/credentials/nats-password
    CRASHFEED_REDIS_PASSWORD_FILE: /etc/crashfeed/credentials/redis-password

x-cluster: &cluster
  <<: *environment
  KUBECONFIG: /etc/crashfeed/kubeconfig
  CRASHFEED_NAMESPACES: ${CRASHFEED_NAMESPACES:-}

x-server: &server
  volumes: [*credentials]
  depends_on:
    credentials: {condition: service_completed_successfully}

services:
  # Only those who may use Docker can read its volume or its log. It needs a shell, which the NATS image has.
  credentials:
    image: ${CRASHFEED_NATS_IMAGE:-nats:2.15.3-alpine}
    network_mode: none
    volumes: ["credentials:/credentials"]
    entrypoint: [sh, -ec]
    command:
      - |
        cd /credentials
        for name in nats-password nats-subscriber-password redis-password read-token write-token; do
          [ -s $$name ] || head -c 16 /dev/urandom | od -An -tx1 | tr -d ' \n' >$$name
        done
        cat >nats.conf <<END
        include ../../crashfeed-nats.conf
        include ../../crashfeed-subscriber.conf
        authorization {
          users: [
            {user: crashfeed, password: "$$(cat nats-password)"}
            {user: subscriber, password: "$$(cat nats-subscriber-password)", permissions: \$$subscriber_permissions}
          ]
        }
        END
        printf 'requirepass %s\n' "$$(cat redis-password)" >redis.conf
        sync
        echo "Web page: http://127.0.0.1:${CRASHFEED_PORT:-8080}/#/sign-in?token=$$(cat write-token)"
        echo "Commands: export CRASHFEED_SERVER=http://127.0.0.1:${CRASHFEED_PORT:-8080} CRASHFEED_TOKEN=$$(cat write-token)"
        echo "Subscribers: nats://subscriber:$$(cat nats-subscriber-password)@127.0.0.1:${CRASHFEED_NATS_PORT:-4222}"

  nats:
    <<: *server
    command: [nats-server, --config, /etc/crashfeed/credentials/nats.conf]
    configs: [{source: subscriber, target: /etc/crashfeed-subscriber.conf}]

  redis:
    <<: *server
    command: [redis-server, /etc/crashfeed/credentials/redis.conf, --dir, /data, --appendonly, "yes", --maxmemory-policy, noeviction]
    healthcheck:
      test: [CMD-SHELL, "REDISCLI_AUTH=$$(cat /etc/crashfeed/credentials/redis-password) redis-cli -e ping"]

  watcher:
    <<: *stage
    volumes: [*policy, *credentials, *kubeconfig]
    environment:
      <<: *cluster
      CRASHFEED_PLAY: ""
      CRASHFEED_SOURCE: compose

  classifier: *stage

  emitter:
    <<: *stage
    volumes: [*policy, *credentials, *kubeconfig]
    # The sinks' secrets, for ${NAME} in the policy.
    env_file: [{path: .env, required: false}]
    environment:
      <<: *cluster
      CRASHFEED_DEMO: "false"
      CRASHFEED_KUBERNETES_EVENTS: ${CRASHFEED_KUBERNETES_EVENTS:-true}
      CRASHFEED_WEBHOOK_URL: ${CRASHFEED_WEBHOOK_URL:-}
      CRASHFEED_SLACK_WEBHOOK_URL: ${CRASHFEED_SLACK_WEBHOOK_URL:-}

  api:
    <<: *stage
    # The grants' tokens, for ${NAME} in the policy.
    env_file: [{path: access.env, required: false}]
    environment:
      <<: *environment
      CRASHFEED_AUTH: token
      CRASHFEED_READ_TOKEN_FILE: /etc/crashfeed/credentials/read-token
      CRASHFEED_WRITE_TOKEN_FILE: /etc/crashfeed/credentials/write-token

configs:
  subscriber: {file: ./deploy/helm/crashfeed/files/subscriber.conf}

volumes:
  credentials:
