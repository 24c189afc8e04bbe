# Alerts on crashfeed's own health. Send them by a route that does not depend on crashfeed.
# They expect one scrape job named crashfeed, and 16 partitions. The Helm chart adjusts both.
groups:
  - name: crashfeed-bus
    rules:
      - alert: CrashfeedNATSUnreachable
        expr: crashfeed_bus_connected{job="crashfeed"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A crashfeed process cannot reach NATS.
          description: "{{ $labels.instance }} does no work until it can. Its log says why."
      - alert: CrashfeedStageStuck
        # A restart clears the series for a while, so this looks back.
        expr: max by (job, namespace, stage, reason) (max_over_time(crashfeed_stuck_tasks{job="crashfeed",reason!="ButtonsFailing"}[5m])) > 0
        for: 6m
        labels: {severity: critical}
        annotations:
          summary: A crashfeed stage has work and makes no progress, and restarts have not helped.
          description: "The {{ $labels.stage }} is stuck: {{ $labels.reason }}. crashfeed status has the error."
      - alert: CrashfeedButtonsFailing
        expr: max by (job, namespace) (crashfeed_stuck_tasks{job="crashfeed",reason="ButtonsFailing"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A crashfeed emitter cannot hear Slack's buttons.
          description: Messages still go out. crashfeed status has the error.
      - alert: CrashfeedMessagesSetAside
        expr: sum by (job, namespace, stage) (increase(crashfeed_bus_set_aside_total{job="crashfeed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: crashfeed went on without messages that it could not read.
          description: "The {{ $labels.stage }} copied them to the stream SET_ASIDE. Check that all stages run one version."

  - name: crashfeed-watcher
    rules:
      - alert: CrashfeedNoWatcher
        expr: absent(crashfeed_watcher_leader{job="crashfeed"}) or max by (job, namespace) (crashfeed_watcher_leader{job="crashfeed"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No crashfeed watcher leads, so crashes pass unseen.
          description: Check the watcher's pods, and their rights on the Lease.
      - alert: CrashfeedWatchStale
        expr: (time() - crashfeed_watcher_alive_timestamp_seconds{job="crashfeed"} > 120) and crashfeed_watcher_leader{job="crashfeed"} == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The leading crashfeed watcher hears nothing from Kubernetes.
          description: "Check the path from {{ $labels.instance }} to the API server, and its rights on pods."
      - alert: CrashfeedSnapshotsMerged
        expr: sum by (job, namespace) (increase(crashfeed_watcher_snapshots_merged_total{job="crashfeed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A crashfeed watcher's buffer overflowed.
          description: Some crashes are only counted, as missed restarts. Check NATS, or raise CRASHFEED_BUFFER.

  - name: crashfeed-classifier
    rules:
      - alert: CrashfeedPartitionsUnowned
        expr: absent(crashfeed_classifier_partitions_owned{job="crashfeed"}) or sum by (job, namespace) (crashfeed_classifier_partitions_owned{job="crashfeed"}) < 16
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Some crashfeed partitions have no classifier, so their crashes wait.
          description: Check the classifier's pods and Redis.
      - alert: CrashfeedClassifierStalled
        expr: sum by (job, namespace) (rate(crashfeed_classifier_snapshots_total{job="crashfeed"}[5m])) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: crashfeed classifies nothing.
          description: Even a quiet cluster sends ticks. Check the watchers, and whether Redis is out of memory.
      - alert: CrashfeedClassifierBehind
        expr: max by (job, namespace) (crashfeed_api_classifier_lag_seconds{job="crashfeed"}) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: crashfeed classifies late.
          description: "Snapshots wait {{ $value | humanizeDuration }}. Add classifier replicas, or check Redis."
      - alert: CrashfeedEventUnsendable
        expr: sum by (job, namespace) (increase(crashfeed_classifier_unsendable_total{job="crashfeed"}[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: NATS refused a crashfeed event at every size, so nobody was told of it.
          description: Raise the server's max_payload, or the max_msg_size of the stream EVENTS. The classifier's log names the event.

  - name: crashfeed-emitter
    rules:
      - alert: CrashfeedNoEmitter
        expr: absent(crashfeed_emitter_partitions_owned{job="crashfeed"} > 0)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No crashfeed emitter delivers, so nobody is told.
          description: Check the emitter's pods, and that it has a sink or writes Kubernetes Events.
      - alert: CrashfeedSinkBehind
        expr: max by (job, namespace, sink) (crashfeed_emitter_lag_seconds{job="crashfeed"}) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A crashfeed sink takes no events.
          description: "Events for {{ $labels.sink }} have waited {{ $value | humanizeDuration }}. The emitter's log has the error."
      - alert: CrashfeedDeadLetters
        expr: sum by (job, namespace, sink) (increase(crashfeed_emitter_deliveries_total{job="crashfeed",outcome="dead"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: crashfeed gave up on a notification.
          description: "See what {{ $labels.sink }} refused with: crashfeed dead-letters list"
      - alert: CrashfeedKubernetesEventsFailing
        expr: sum by (job, namespace) (rate(crashfeed_emitter_kubernetes_events_total{job="crashfeed",result="failed"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: crashfeed cannot write Kubernetes Events.
          description: Check the emitter's rights on events.
      - alert: CrashfeedKubernetesEventsDropped
        expr: sum by (job, namespace) (increase(crashfeed_emitter_kubernetes_events_total{job="crashfeed",result="dropped"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: crashfeed gave up on a Kubernetes Event.
          description: Check the emitter's rights on events. Its log has the error.

  - name: crashfeed-api
    rules:
      - alert: CrashfeedClusterBlind
        expr: max by (job, namespace, cluster, source) (crashfeed_api_source_blind{job="crashfeed"}) == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: crashfeed does not see a cluster, so crashes there pass unseen.
          description: "Check the watcher {{ $labels.source }} of {{ $labels.cluster }}. If it is retired: crashfeed cluster forget"
      - alert: CrashfeedSinkFailing
        expr: max by (job, namespace, sink) (crashfeed_api_sink_failing{job="crashfeed"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A crashfeed sink fails or refuses what it is sent.
          description: "crashfeed status has the last error of {{ $labels.sink }}."
      - alert: CrashfeedDegraded
        expr: max by (job, namespace, stage, reason) (crashfeed_api_problems{job="crashfeed",reason=~"StorageFull|Forbidden|ClockSkew"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: crashfeed lacks room, a right or the true time.
          description: "The {{ $labels.stage }} reports {{ $labels.reason }}. crashfeed status says what to change."
      - alert: CrashfeedNoAPI
        expr: absent(crashfeed_api_stream_clients{job="crashfeed"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: crashfeed's api and web page are down.
          description: Notifications do not depend on them. Check the api's pods.
