# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]

tests:
  - name: a healthy pipeline is silent, through a change of leader, a short outage of NATS and a stall that a restart mends
    interval: 1m
    input_series:
      - {series: 'crashfeed_bus_connected{job="crashfeed",instance="a"}', values: 1 1 1 1 0 0 1+0x20}
      - {series: 'crashfeed_stuck_tasks{job="crashfeed",instance="a",stage="classifier",reason="NoProgress"}', values: _x8 1 stale}
      - {series: 'crashfeed_api_source_blind{job="crashfeed",instance="a",cluster="prod",source="all"}', values: 0+0x25}
      - {series: 'crashfeed_api_problems{job="crashfeed",instance="a",stage="classifier",reason="Backlog"}', values: 1+0x25}
      - {series: 'crashfeed_watcher_leader{job="crashfeed",instance="a"}', values: 1+0x15 0+0x10}
      - {series: 'crashfeed_watcher_leader{job="crashfeed",instance="b"}', values: 0+0x17 1+0x8}
      - {series: 'crashfeed_watcher_alive_timestamp_seconds{job="crashfeed",instance="a"}', values: 0+60x15 900+0x10}
      - {series: 'crashfeed_watcher_alive_timestamp_seconds{job="crashfeed",instance="b"}', values: 0+60x25}
      - {series: 'crashfeed_classifier_partitions_owned{job="crashfeed",instance="a"}', values: 8+0x25}
      - {series: 'crashfeed_classifier_partitions_owned{job="crashfeed",instance="b"}', values: 8+0x25}
      - {series: 'crashfeed_classifier_snapshots_total{job="crashfeed",instance="a"}', values: 0+192x25}
      - {series: 'crashfeed_emitter_partitions_owned{job="crashfeed",instance="a",sink="ops"}', values: 16+0x25}
      - {series: 'crashfeed_emitter_deliveries_total{job="crashfeed",instance="a",sink="ops",outcome="delivered"}', values: 0+5x25}
      - {series: 'crashfeed_emitter_deliveries_total{job="crashfeed",instance="a",sink="ops",outcome="dead"}', values: 0+0x25}
      - {series: 'crashfeed_emitter_kubernetes_events_total{job="crashfeed",instance="a",result="dropped"}', values: 0+0x25}
      - {series: 'crashfeed_api_stream_clients{job="crashfeed",instance="a"}', values: 0+0x25}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[25m])
        eval_time: 25m
        exp_samples: []

  - name: Slack's buttons fail, which wakes nobody
    interval: 1m
    input_series:
      - {series: 'crashfeed_stuck_tasks{job="crashfeed",instance="a",stage="emitter",reason="ButtonsFailing"}', values: 1+0x25}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing",alertname=~"CrashfeedStageStuck|CrashfeedButtonsFailing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="CrashfeedButtonsFailing"}', value: 1}

  - name: nothing runs
    interval: 1m
    input_series: []
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="CrashfeedNoWatcher"}', value: 1}
          - {labels: '{alertname="CrashfeedPartitionsUnowned"}', value: 1}
          - {labels: '{alertname="CrashfeedNoEmitter"}', value: 1}
          - {labels: '{alertname="CrashfeedNoAPI"}', value: 1}

  - name: everything runs, and nothing works
    interval: 1m
    input_series:
      - {series: 'crashfeed_bus_connected{job="crashfeed",instance="a"}', values: 0+0x25}
      - {series: 'crashfeed_watcher_leader{job="crashfeed",instance="a"}', values: 0+0x25}
      - {series: 'crashfeed_classifier_partitions_owned{job="crashfeed",instance="a"}', values: 15+0x25}
      - {series: 'crashfeed_classifier_snapshots_total{job="crashfeed",instance="a"}', values: 7+0x25}
      - {series: 'crashfeed_emitter_partitions_owned{job="crashfeed",instance="a",sink="ops"}', values: 0+0x25}
      - {series: 'crashfeed_api_stream_clients{job="crashfeed",instance="a"}', values: 0+0x25}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="CrashfeedNATSUnreachable"}', value: 1}
          - {labels: '{alertname="CrashfeedNoWatcher"}', value: 1}
          - {labels: '{alertname="CrashfeedPartitionsUnowned"}', value: 1}
          - {labels: '{alertname="CrashfeedClassifierStalled"}', value: 1}
          - {labels: '{alertname="CrashfeedNoEmitter"}', value: 1}

  - name: every stage struggles
    interval: 1m
    input_series:
      - {series: 'crashfeed_bus_set_aside_total{job="crashfeed",instance="a",stage="api"}', values: 0+1x25}
      - {series: 'crashfeed_watcher_leader{job="crashfeed",instance="a"}', values: 1+0x25}
      - {series: 'crashfeed_watcher_alive_timestamp_seconds{job="crashfeed",instance="a"}', values: 60+0x25}
      - {series: 'crashfeed_watcher_snapshots_merged_total{job="crashfeed",instance="a"}', values: 0+9x25}
      - {series: 'crashfeed_classifier_partitions_owned{job="crashfeed",instance="a"}', values: 16+0x25}
      - {series: 'crashfeed_api_classifier_lag_seconds{job="crashfeed",instance="a"}', values: 90+0x25}
      - {series: 'crashfeed_api_sink_failing{job="crashfeed",instance="a",sink="ops"}', values: 1+0x25}
      - {series: 'crashfeed_api_problems{job="crashfeed",instance="a",stage="classifier",reason="StorageFull"}', values: 1+0x25}
      - {series: 'crashfeed_emitter_partitions_owned{job="crashfeed",instance="a",sink="ops"}', values: 16+0x25}
      - {series: 'crashfeed_emitter_lag_seconds{job="crashfeed",instance="a",sink="ops"}', values: 0+60x25}
      - {series: 'crashfeed_emitter_deliveries_total{job="crashfeed",instance="a",sink="ops",outcome="dead"}', values: 0 0 1+0x23}
      - {series: 'crashfeed_emitter_kubernetes_events_total{job="crashfeed",instance="a",result="failed"}', values: 0+4x25}
      - {series: 'crashfeed_emitter_kubernetes_events_total{job="crashfeed",instance="a",result="dropped"}', values: 0 0 1+0x23}
      - {series: 'crashfeed_api_stream_clients{job="crashfeed",instance="a"}', values: 0+0x25}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="CrashfeedMessagesSetAside"}', value: 1}
          - {labels: '{alertname="CrashfeedWatchStale"}', value: 1}
          - {labels: '{alertname="CrashfeedSnapshotsMerged"}', value: 1}
          - {labels: '{alertname="CrashfeedClassifierBehind"}', value: 1}
          - {labels: '{alertname="CrashfeedSinkBehind"}', value: 1}
          - {labels: '{alertname="CrashfeedSinkFailing"}', value: 1}
          - {labels: '{alertname="CrashfeedDegraded"}', value: 1}
          - {labels: '{alertname="CrashfeedDeadLetters"}', value: 1}
          - {labels: '{alertname="CrashfeedKubernetesEventsFailing"}', value: 1}
          - {labels: '{alertname="CrashfeedKubernetesEventsDropped"}', value: 1}

  - name: a stage stays stuck through its restarts, and one of two clusters goes blind
    interval: 1m
    input_series:
      - series: 'crashfeed_stuck_tasks{job="crashfeed",instance="a",stage="classifier",reason="StoreUnavailable"}'
        values: 16 stale _ 16 stale _ _ 16 stale _ _ _ 16
      - {series: 'crashfeed_api_source_blind{job="crashfeed",instance="a",cluster="hub",source="all"}', values: 0+0x12}
      - {series: 'crashfeed_api_source_blind{job="crashfeed",instance="a",cluster="edge",source="all"}', values: 1+0x12}
    promql_expr_test:
      - expr: count by (alertname, stage, reason, cluster) (ALERTS{alertstate="firing",alertname=~".*Stuck|.*Blind"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="CrashfeedStageStuck",stage="classifier",reason="StoreUnavailable"}', value: 1}
          - {labels: '{alertname="CrashfeedClusterBlind",cluster="edge"}', value: 1}

  - name: NATS takes an event at no size
    interval: 1m
    input_series:
      - {series: 'crashfeed_classifier_unsendable_total{job="crashfeed",instance="a"}', values: 0+0x5 1+0x5}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing",alertname="CrashfeedEventUnsendable"})
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="CrashfeedEventUnsendable"}', value: 1}
