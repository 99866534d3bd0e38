# For promtool test rules: an hour of a healthy broker, and an hour of one with every fault.
rule_files: [../../../deploy/monitoring/alerts.yml]
evaluation_interval: 5m
tests:
  - name: healthy, with a restart just now and a backlog being worked off
    interval: 1m
    input_series:
      - {series: 'up{job="minnow", instance="a"}', values: 1x60}
      - {series: 'minnow_raft_has_leader{job="minnow", instance="a", node="1"}', values: 1x60}
      - {series: 'minnow_raft_term{job="minnow", instance="a", node="1"}', values: 3x50 4x9}
      - {series: 'minnow_cluster_offline_partitions{job="minnow", instance="a", node="1"}', values: 0x60}
      - {series: 'minnow_cluster_brokers{job="minnow", instance="a", node="1", state="fenced"}', values: 0x55 1x4}
      - {series: 'minnow_under_min_isr_partitions{job="minnow", instance="a", node="1"}', values: 0x60}
      - {series: 'minnow_under_replicated_partitions{job="minnow", instance="a", node="1"}', values: 0x55 9x4}
      - {series: 'minnow_offline_replicas{job="minnow", instance="a", node="1"}', values: 0x60}
      - {series: 'minnow_lost_ranges{job="minnow", instance="a", node="1"}', values: 0x60}
      - {series: 'minnow_disk_full{job="minnow", instance="a", node="1"}', values: 0x60}
      - {series: 'minnow_disk_stalled{job="minnow", instance="a", node="1"}', values: 0x60}
      - {series: 'minnow_disk_size_bytes{job="minnow", instance="a", node="1"}', values: 1000x60}
      - {series: 'minnow_disk_free_bytes{job="minnow", instance="a", node="1"}', values: 100x60}
      - {series: 'minnow_fsync_duration_seconds_bucket{job="minnow", instance="a", node="1", log="partition", le="0.25"}', values: 0+100x60}
      - {series: 'minnow_fsync_duration_seconds_bucket{job="minnow", instance="a", node="1", log="partition", le="2.5"}', values: 0+100x60}
      - {series: 'minnow_fsync_duration_seconds_bucket{job="minnow", instance="a", node="1", log="partition", le="+Inf"}', values: 0+100x60}
      - {series: 'minnow_process_open_fds{job="minnow", instance="a"}', values: 50x60}
      - {series: 'minnow_process_max_fds{job="minnow", instance="a"}', values: 1024x60}
      - {series: 'minnow_requests_total{job="minnow", instance="a", node="1", api="Produce"}', values: 0+100x60}
      - {series: 'minnow_request_errors_total{job="minnow", instance="a", node="1", api="Produce", error="REQUEST_TIMED_OUT"}', values: 0+1x60}
      - {series: 'minnow_group_lag_records{job="minnow", instance="a", node="1", group="g", topic="t"}', values: 90000-1000x60}
      - {series: 'minnow_group_members{job="minnow", instance="a", node="1", group="g"}', values: 1x60}
      - {series: 'minnow_login_failures_total{job="minnow", instance="a", node="1"}', values: 0+1x60}
      - {series: 'minnow_uplink_up{job="minnow", instance="a", node="1"}', values: 1x60}
      - {series: 'minnow_uplink_stopped_partitions{job="minnow", instance="a", node="1"}', values: 0x60}
      - {series: 'minnow_disk_dropped_records_total{job="minnow", instance="a", node="1", forwarded="false"}', values: 0x60}
      - {series: 'minnow_uplink_backlog_age_seconds{job="minnow", instance="a", node="1", topic="t"}', values: 30x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples: []
  - name: every fault
    interval: 1m
    input_series:
      - {series: 'up{job="minnow", instance="a"}', values: 0x60}
      - {series: 'minnow_raft_has_leader{job="minnow", instance="a", node="1"}', values: 0x60}
      - {series: 'minnow_raft_term{job="minnow", instance="a", node="1"}', values: 1+1x60}
      - {series: 'minnow_cluster_offline_partitions{job="minnow", instance="a", node="1"}', values: 1x60}
      - {series: 'minnow_cluster_brokers{job="minnow", instance="a", node="1", state="fenced"}', values: 1x60}
      - {series: 'minnow_under_min_isr_partitions{job="minnow", instance="a", node="1"}', values: 1x60}
      - {series: 'minnow_under_replicated_partitions{job="minnow", instance="a", node="1"}', values: 1x60}
      - {series: 'minnow_offline_replicas{job="minnow", instance="a", node="1"}', values: 1x60}
      - {series: 'minnow_lost_ranges{job="minnow", instance="a", node="1"}', values: 1x60}
      - {series: 'minnow_disk_full{job="minnow", instance="a", node="1"}', values: 1x60}
      - {series: 'minnow_disk_stalled{job="minnow", instance="a", node="1"}', values: 1x60}
      - {series: 'minnow_disk_size_bytes{job="minnow", instance="a", node="1"}', values: 1000x60}
      - {series: 'minnow_disk_free_bytes{job="minnow", instance="a", node="1"}', values: 190-1x60}
      - {series: 'minnow_fsync_duration_seconds_bucket{job="minnow", instance="a", node="1", log="partition", le="0.25"}', values: 0+50x60}
      - {series: 'minnow_fsync_duration_seconds_bucket{job="minnow", instance="a", node="1", log="partition", le="2.5"}', values: 0+100x60}
      - {series: 'minnow_fsync_duration_seconds_bucket{job="minnow", instance="a", node="1", log="partition", le="+Inf"}', values: 0+100x60}
      - {series: 'minnow_process_open_fds{job="minnow", instance="a"}', values: 1000x60}
      - {series: 'minnow_process_max_fds{job="minnow", instance="a"}', values: 1024x60}
      - {series: 'minnow_requests_total{job="minnow", instance="a", node="1", api="Produce"}', values: 0+100x60}
      - {series: 'minnow_request_errors_total{job="minnow", instance="a", node="1", api="Produce", error="REQUEST_TIMED_OUT"}', values: 0+20x60}
      - {series: 'minnow_group_lag_records{job="minnow", instance="a", node="1", group="g", topic="t"}', values: 0+1000x60}
      - {series: 'minnow_group_members{job="minnow", instance="a", node="1", group="g"}', values: 1x60}
      - {series: 'minnow_login_failures_total{job="minnow", instance="a", node="1"}', values: 0+60x60}
      - {series: 'minnow_uplink_up{job="minnow", instance="a", node="1"}', values: 0x60}
      - {series: 'minnow_uplink_stopped_partitions{job="minnow", instance="a", node="1"}', values: 1x60}
      - {series: 'minnow_disk_dropped_records_total{job="minnow", instance="a", node="1", forwarded="false"}', values: 0+5x60}
      - {series: 'minnow_uplink_backlog_age_seconds{job="minnow", instance="a", node="1", topic="t"}', values: 4000+60x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="MinnowDown"}', value: 1}
          - {labels: '{alertname="MinnowNoController"}', value: 1}
          - {labels: '{alertname="MinnowOfflinePartitions"}', value: 1}
          - {labels: '{alertname="MinnowUnderMinISR"}', value: 1}
          - {labels: '{alertname="MinnowOfflineReplicas"}', value: 1}
          - {labels: '{alertname="MinnowRecordsLost"}', value: 1}
          - {labels: '{alertname="MinnowBrokerFenced"}', value: 1}
          - {labels: '{alertname="MinnowUnderReplicated"}', value: 1}
          - {labels: '{alertname="MinnowFrequentElections"}', value: 1}
          - {labels: '{alertname="MinnowDiskFull"}', value: 1}
          - {labels: '{alertname="MinnowDiskStalled"}', value: 1}
          - {labels: '{alertname="MinnowDiskFilling"}', value: 1}
          - {labels: '{alertname="MinnowSlowSyncs"}', value: 1}
          - {labels: '{alertname="MinnowOutOfDescriptors"}', value: 1}
          - {labels: '{alertname="MinnowProduceErrors"}', value: 1}
          - {labels: '{alertname="MinnowGroupFallingBehind"}', value: 1}
          - {labels: '{alertname="MinnowLoginFailures"}', value: 1}
          - {labels: '{alertname="MinnowUplinkStopped"}', value: 1}
          - {labels: '{alertname="MinnowUnforwardedRecordsDropped"}', value: 1}
          - {labels: '{alertname="MinnowUplinkBehind"}', value: 1}
