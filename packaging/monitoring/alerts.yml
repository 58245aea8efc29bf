# Alert rules for Prometheus. They expect the scrape job to be named logmill, and one cluster to a job.
groups:
  - name: logmill
    rules:
      - alert: LogmillNodeDown
        expr: up{job="logmill"} == 0 or logmill_ready == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not serve. `logmill cluster nodes` shows what the others see."
      - alert: LogmillNoController
        expr: max by (job) (logmill_has_controller) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Most voters are down, so topics, users and jobs cannot change."
      - alert: LogmillPartitionsLeaderless
        expr: max by (job) (logmill_partitions_leaderless) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} partitions can be neither written nor read. `logmill cluster health` names them."
      - alert: LogmillReplicasBehind
        expr: max by (job) (logmill_partitions_behind) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} partitions lack a replica."
      - alert: LogmillDiskFull
        expr: logmill_disk_full == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} refuses writes. Delete or trim a topic, or grow the disk."
      - alert: LogmillDiskFilling
        expr: logmill_disk_free_bytes / logmill_disk_size_bytes < 0.15
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of its disk left."
      - alert: LogmillDiskDamage
        expr: increase(logmill_disk_damage_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: "A checksum failed on {{ $labels.instance }}. Its log names the file."
      - alert: LogmillSlowSyncs
        expr: histogram_quantile(0.99, rate(logmill_journal_sync_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Syncs on {{ $labels.instance }} take {{ $value | humanizeDuration }}, and writes wait for them."
      - alert: LogmillGroupStuck
        expr: min_over_time(logmill_group_lag_records{group!~"logmill[.]job[.].*"}[15m]) > 10000 and deriv(logmill_group_lag_records[15m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The group {{ $labels.group }} falls further behind on {{ $labels.topic }}."
      - alert: LogmillJobFailed
        expr: logmill_job_state{state="failed"} == 1
        labels: { severity: critical }
        annotations:
          summary: "`logmill job status {{ $labels.name }}` says why."
      - alert: LogmillJobRetrying
        expr: logmill_job_state{state="retrying"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "`logmill job status {{ $labels.name }}` says what it waits for."
      - alert: LogmillJobBehind
        expr: logmill_job_processing_lag_seconds > 300 and on (instance, name) logmill_job_state{state="running"} == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The job {{ $labels.name }} reads records that are {{ $value | humanizeDuration }} old."
      - alert: LogmillWatermarkStuck
        expr: logmill_job_watermark_lag_seconds > 900 and on (instance, name) rate(logmill_job_records_in_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The job {{ $labels.name }} reads, and its windows do not close. Its status names the partition at fault."
      - alert: LogmillDeadLetters
        expr: increase(logmill_job_dead_letters_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "`logmill topic consume {{ $labels.name }}.dead-letter` shows what the job rejected."
      - alert: LogmillCertificateExpiring
        expr: logmill_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: { severity: warning }
        annotations:
          summary: "The certificate of {{ $labels.instance }} expires in {{ $value | humanizeDuration }}."
      - alert: LogmillUnprotectedPort
        expr: logmill_unprotected_ports > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is on the network without logins or without TLS. Its log says where."
