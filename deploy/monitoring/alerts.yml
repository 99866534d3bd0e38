# Prometheus alerting rules for Minnow. They take each cluster to be one job, and the
# first of them takes that job's name to begin with "minnow".
groups:
  - name: minnow-availability
    rules:
      - alert: MinnowDown
        expr: up{job=~"minnow.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          description: Check that the process runs, and that its --http address can be reached.
      - alert: MinnowNoController
        expr: max by (job) (minnow_raft_has_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no controller, so topics and leaders cannot change."
          description: Start a majority of the voters. If they are lost for good, follow docs/recovery.md.
      - alert: MinnowOfflinePartitions
        expr: max by (job) (minnow_cluster_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has partitions without a leader: {{ $value }}."
          description: Run minnow doctor, which names them and the brokers that they wait for.
      - alert: MinnowUnderMinISR
        expr: sum by (job) (minnow_under_min_isr_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has partitions that refuse acks=all: {{ $value }}."
          description: Bring back the brokers that minnow cluster status shows as down.
      - alert: MinnowOfflineReplicas
        expr: minnow_offline_replicas > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Broker {{ $labels.node }} has damaged replicas: {{ $value }}."
          description: Its log names the files. Stop it and run minnow check.
      - alert: MinnowRecordsLost
        expr: max by (job) (minnow_lost_ranges) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has lost ranges of acknowledged records: {{ $value }}."
          description: See them with minnow loss list. The alert ends with minnow loss acknowledge.
      - alert: MinnowBrokerFenced
        expr: max by (job) (minnow_cluster_brokers{state="fenced"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has brokers that are down: {{ $value }}."
          description: Start them, or take them out with minnow cluster remove.
      - alert: MinnowUnderReplicated
        expr: sum by (job) (minnow_under_replicated_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has partitions with a replica out of sync: {{ $value }}."
          description: A broker is down, or too slow for its disk or its link.
      - alert: MinnowFrequentElections
        expr: max by (job) (changes(minnow_raft_term[30m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} keeps electing controllers."
          description: Look for restarts, a lossy link between the voters, or slow syncs of the metadata log.

  - name: minnow-resources
    rules:
      - alert: MinnowDiskFull
        expr: minnow_disk_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Node {{ $labels.node }} refuses records for lack of space."
          description: Free space, shorten retention, or raise the disk budget.
      - alert: MinnowDiskStalled
        expr: minnow_disk_stalled == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The disk of node {{ $labels.node }} has stopped answering."
          description: Look for a frozen volume, a lost network disk or a failing device in the kernel log.
      - alert: MinnowDiskFilling
        expr: |
          minnow_disk_free_bytes < 0.2 * minnow_disk_size_bytes
            and predict_linear(minnow_disk_free_bytes[1h], 24 * 3600) < 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The volume of node {{ $labels.node }} will be full within a day."
          description: Shorten retention, add space, or set a disk budget.
      - alert: MinnowSlowSyncs
        expr: histogram_quantile(0.99, rate(minnow_fsync_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Syncs of the {{ $labels.log }} log on node {{ $labels.node }} take over a second."
          description: Each acknowledgement waits for one. The disk is overloaded or failing.
      - alert: MinnowOutOfDescriptors
        expr: minnow_process_open_fds > 0.9 * minnow_process_max_fds
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near its limit on file descriptors."
          description: Raise ulimit -n, or find the client that leaks connections in the console.

  - name: minnow-clients
    rules:
      - alert: MinnowProduceErrors
        expr: |
          sum by (job) (rate(minnow_request_errors_total{api="Produce"}[5m]))
            > 0.05 * sum by (job) (rate(minnow_requests_total{api="Produce"}[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the produce requests to {{ $labels.job }} fail."
          description: Run minnow doctor, which names the clients and the cause.
      - alert: MinnowGroupFallingBehind
        expr: |
          max by (job, group, topic) (minnow_group_lag_records) > 1000
            and max by (job, group, topic) (minnow_group_lag_records) > max by (job, group, topic) (minnow_group_lag_records offset 10m)
            and on (job, group) minnow_group_members > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} keeps falling behind on {{ $labels.topic }}."
          description: Run minnow doctor. If it finds nothing, the consumers are too slow or too few.
      - alert: MinnowLoginFailures
        expr: sum by (job) (rate(minnow_login_failures_total[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Logins to {{ $labels.job }} keep failing."
          description: Run minnow doctor, which names the hosts and the users.

  - name: minnow-uplink
    rules:
      - alert: MinnowUplinkStopped
        expr: minnow_uplink_stopped_partitions > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has stopped forwarding partitions: {{ $value }}."
          description: Run minnow uplink, which says why.
      - alert: MinnowUnforwardedRecordsDropped
        expr: increase(minnow_disk_dropped_records_total{forwarded="false"}[1h]) > 0 and on (instance, node) minnow_uplink_up
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} dropped records that had not been forwarded."
          description: The disk is too small for the outage. Restore the link, or raise the disk budget.
      - alert: MinnowUplinkBehind
        expr: max by (job, instance) (minnow_uplink_backlog_age_seconds) > 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Records on {{ $labels.instance }} have waited over an hour to be forwarded."
          description: Run minnow uplink, which shows the backlog and the last error.
