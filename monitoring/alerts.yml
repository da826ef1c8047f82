# Prometheus alerting rules for Chubby. Scrape every member, and give each cell a job of its own.
# docs/monitoring.md says what to do about each alert.
groups:
  - name: chubby
    rules:
      - alert: ChubbyNoMaster
        expr: max by (job) (chubby_has_master) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The cell {{ $labels.job }} has no master, and serves nothing."

      - alert: ChubbyNotScraped
        expr: count by (job) (last_over_time(chubby_has_master[1d])) unless count by (job) (chubby_has_master)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No member of the cell {{ $labels.job }} gives its metrics."

      - alert: ChubbyReplicasDiffer
        expr: max by (job) (chubby_replicas_differing) > 0
        labels: {severity: critical}
        annotations:
          summary: "The replicas of {{ $labels.job }} have different states. Run chubby verify."

      - alert: ChubbyMemberCutOff
        expr: chubby_has_master == 0 and on (job) max by (job) (chubby_has_master) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not find the master, so its host's programs wait."

      # A cell of one or two voters never has a failure to spare.
      - alert: ChubbyNoSpareFailure
        expr: max by (job) (chubby_spare_failures) == 0 and count by (job) (max by (job, member) (chubby_member_up{role="voter"})) >= 3
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The next voter to fail stops the cell {{ $labels.job }}."

      - alert: ChubbyMemberDown
        expr: max by (job, member) (chubby_member_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The member {{ $labels.member }} of {{ $labels.job }} is down."

      - alert: ChubbyReplicaBehind
        expr: max by (job, member) (chubby_member_lag_entries) > 1000 and max by (job, member) (chubby_member_up) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.member }} of {{ $labels.job }} does not keep up with the log."

      - alert: ChubbyNeedlessElections
        expr: sum by (job) (increase(chubby_elections_total{reason=~"master_silent|stepped_down"}[1h])) > 3
        labels: {severity: warning}
        annotations:
          summary: "The master of {{ $labels.job }} keeps falling silent. Look at its disk, its host and the network."

      - alert: ChubbySlowDisk
        expr: histogram_quantile(0.99, rate(chubby_sync_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} takes over 100 ms for one sync in a hundred."

      - alert: ChubbySlowCommits
        expr: histogram_quantile(0.99, sum by (job, le) (rate(chubby_commit_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One commit in a hundred takes over 250 ms in {{ $labels.job }}."

      - alert: ChubbySessionsExpiring
        expr: sum by (job) (increase(chubby_session_expiries_total[10m])) > 10
        labels: {severity: warning}
        annotations:
          summary: "Clients of {{ $labels.job }} are losing their sessions. Run chubby history --action session-ended."

      - alert: ChubbyNearlyFull
        expr: max by (job) (chubby_stored_bytes / chubby_quota_bytes and chubby_is_master == 1) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The cell {{ $labels.job }} has used over 80% of its quota."

      - alert: ChubbyBackupOld
        expr: time() - max by (job) (chubby_last_backup_timestamp_seconds) > 26 * 3600 and max by (job) (chubby_cell_version) >= 2
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "No backup of {{ $labels.job }} has been saved in the last 26 hours."

      - alert: ChubbyUpgradeUnfinished
        expr: max by (job) (chubby_cell_version) < max by (job) (chubby_newest_cell_version)
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "Some replica of {{ $labels.job }} still runs the old build. Run chubby status."

      - alert: ChubbyClientsRefused
        expr: increase(chubby_clients_refused_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} turns clients away for want of file descriptors."

      - alert: ChubbyLogDropped
        expr: increase(chubby_log_lines_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The log of {{ $labels.instance }} is not being read, and lines are lost."
