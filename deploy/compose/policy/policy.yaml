# The policy that kubeconfig.yaml mounts: see docs/configuration.md. A change takes effect without a restart.

# Where people open the web page. Every message then links to its incident.
# externalURL: http://127.0.0.1:8080

# Put each ${NAME} in the file .env, beside docker-compose.yaml. docs/sinks.md has every type.
sinks:
  - {name: log, type: stdout}
  # - {name: ops, type: slack, token: "${SLACK_TOKEN}", appToken: "${SLACK_APP_TOKEN}", channel: "#ops"}
  # - {name: pager, type: opsgenie, apiKey: "${OPSGENIE_KEY}", match: {minSeverity: critical}}
  # - {name: phone, type: shoutrrr, url: "ntfy://ntfy.sh/${NTFY_TOPIC}"}
