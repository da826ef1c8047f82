# For `make test-alerts`. Each alert is quiet beside something that resembles its cause, and then fires.
rule_files: [alerts.yml]
evaluation_interval: 30s
tests:
  - name: ChubbyNoMaster
    interval: 15s
    input_series:
      - {series: 'chubby_has_master{job="c", instance="a"}', values: '1 0 1 1 0x8'}
      - {series: 'chubby_has_master{job="c", instance="b"}', values: '1 0 1 1 0x8'}
    alert_rule_test:
      - {alertname: ChubbyNoMaster, eval_time: 30s}
      - alertname: ChubbyNoMaster
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: c, severity: critical}
            exp_annotations: {summary: "The cell c has no master, and serves nothing."}

  - name: ChubbyNotScraped
    interval: 1m
    input_series:
      - {series: 'chubby_has_master{job="c", instance="a"}', values: '1x5 stale'}
    alert_rule_test:
      - {alertname: ChubbyNotScraped, eval_time: 5m}
      - alertname: ChubbyNotScraped
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: c, severity: critical}
            exp_annotations: {summary: "No member of the cell c gives its metrics."}

  - name: ChubbyReplicasDiffer
    interval: 1m
    input_series:
      - {series: 'chubby_replicas_differing{job="c", instance="a"}', values: '0 0 1 1'}
    alert_rule_test:
      - {alertname: ChubbyReplicasDiffer, eval_time: 1m}
      - alertname: ChubbyReplicasDiffer
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: c, severity: critical}
            exp_annotations: {summary: "The replicas of c have different states. Run chubby verify."}

  - name: ChubbyMemberCutOff
    interval: 1m
    input_series:
      - {series: 'chubby_has_master{job="c", instance="a"}', values: '0x9'}
      - {series: 'chubby_has_master{job="c", instance="b"}', values: '0x3 1x6'}
    alert_rule_test:
      - {alertname: ChubbyMemberCutOff, eval_time: 3m}
      - alertname: ChubbyMemberCutOff
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: c, instance: a, severity: warning}
            exp_annotations: {summary: "a does not find the master, so its host's programs wait."}

  - name: ChubbyNoSpareFailure
    interval: 1m
    input_series:
      - {series: 'chubby_spare_failures{job="c", instance="a"}', values: '0x20'}
      - {series: 'chubby_member_up{job="c", instance="a", member="r1", role="voter"}', values: '1x20'}
      - {series: 'chubby_member_up{job="c", instance="a", member="r2", role="voter"}', values: '1x20'}
      - {series: 'chubby_member_up{job="c", instance="a", member="r3", role="voter"}', values: '_x10 0x10'}
    alert_rule_test:
      - {alertname: ChubbyNoSpareFailure, eval_time: 9m}
      - alertname: ChubbyNoSpareFailure
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: c, severity: critical}
            exp_annotations: {summary: "The next voter to fail stops the cell c."}

  - name: ChubbyMemberDown
    interval: 1m
    input_series:
      - {series: 'chubby_member_up{job="c", instance="a", member="r2", role="voter"}', values: '1 0 0 1 0x10'}
    alert_rule_test:
      - {alertname: ChubbyMemberDown, eval_time: 3m}
      - alertname: ChubbyMemberDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: c, member: r2, severity: warning}
            exp_annotations: {summary: "The member r2 of c is down."}

  - name: ChubbyReplicaBehind
    interval: 1m
    input_series:
      - {series: 'chubby_member_lag_entries{job="c", instance="a", member="r2", role="voter"}', values: '5000x20'}
      - {series: 'chubby_member_up{job="c", instance="a", member="r2", role="voter"}', values: '0x9 1x10'}
    alert_rule_test:
      - {alertname: ChubbyReplicaBehind, eval_time: 9m}
      - alertname: ChubbyReplicaBehind
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: c, member: r2, severity: warning}
            exp_annotations: {summary: "The replica r2 of c does not keep up with the log."}

  - name: ChubbyNeedlessElections
    interval: 1m
    input_series:
      - {series: 'chubby_elections_total{job="c", instance="a", reason="hand_over"}', values: '0+1x40'}
      - {series: 'chubby_elections_total{job="c", instance="a", reason="master_silent"}', values: '0x20 0+1x20'}
    alert_rule_test:
      - {alertname: ChubbyNeedlessElections, eval_time: 20m}
      - alertname: ChubbyNeedlessElections
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: c, severity: warning}
            exp_annotations: {summary: "The master of c keeps falling silent. Look at its disk, its host and the network."}

  - name: ChubbySlowDisk
    interval: 1m
    input_series:
      - {series: 'chubby_sync_seconds_bucket{job="c", instance="a", le="0.05"}', values: '0+100x10 1000+80x30'}
      - {series: 'chubby_sync_seconds_bucket{job="c", instance="a", le="1"}', values: '0+100x10 1000+100x30'}
      - {series: 'chubby_sync_seconds_bucket{job="c", instance="a", le="+Inf"}', values: '0+100x10 1000+100x30'}
    alert_rule_test:
      - {alertname: ChubbySlowDisk, eval_time: 11m}
      - alertname: ChubbySlowDisk
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: c, instance: a, severity: warning}
            exp_annotations: {summary: "The disk of a takes over 100 ms for one sync in a hundred."}

  - name: ChubbySlowCommits
    interval: 1m
    input_series:
      - {series: 'chubby_commit_seconds_bucket{job="c", instance="a", le="0.05"}', values: '0+100x10 1000+80x30'}
      - {series: 'chubby_commit_seconds_bucket{job="c", instance="a", le="1"}', values: '0+100x10 1000+100x30'}
      - {series: 'chubby_commit_seconds_bucket{job="c", instance="a", le="+Inf"}', values: '0+100x10 1000+100x30'}
    alert_rule_test:
      - {alertname: ChubbySlowCommits, eval_time: 11m}
      - alertname: ChubbySlowCommits
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: c, severity: warning}
            exp_annotations: {summary: "One commit in a hundred takes over 250 ms in c."}

  - name: ChubbySessionsExpiring
    interval: 1m
    input_series:
      - {series: 'chubby_session_expiries_total{job="c", instance="a"}', values: '0 1x10 30x5'}
    alert_rule_test:
      - {alertname: ChubbySessionsExpiring, eval_time: 9m}
      - alertname: ChubbySessionsExpiring
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: c, severity: warning}
            exp_annotations: {summary: "Clients of c are losing their sessions. Run chubby history --action session-ended."}

  - name: ChubbyNearlyFull
    interval: 1m
    input_series:
      - {series: 'chubby_stored_bytes{job="c", instance="a"}', values: '50x9 90x10'}
      - {series: 'chubby_quota_bytes{job="c", instance="a"}', values: '100x20'}
      - {series: 'chubby_is_master{job="c", instance="a"}', values: '1x20'}
      - {series: 'chubby_stored_bytes{job="c", instance="b"}', values: '50x20'}
      - {series: 'chubby_quota_bytes{job="c", instance="b"}', values: '10x20'}
      - {series: 'chubby_is_master{job="c", instance="b"}', values: '0x20'}
    alert_rule_test:
      - {alertname: ChubbyNearlyFull, eval_time: 9m}
      - alertname: ChubbyNearlyFull
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: c, severity: warning}
            exp_annotations: {summary: "The cell c has used over 80% of its quota."}

  - name: ChubbyBackupOld
    interval: 4m
    input_series:
      - {series: 'chubby_last_backup_timestamp_seconds{job="c", instance="a"}', values: '3600x500'}
      - {series: 'chubby_cell_version{job="c", instance="a"}', values: '2x500'}
    alert_rule_test:
      - {alertname: ChubbyBackupOld, eval_time: 26h}
      - alertname: ChubbyBackupOld
        eval_time: 29h
        exp_alerts:
          - exp_labels: {job: c, severity: warning}
            exp_annotations: {summary: "No backup of c has been saved in the last 26 hours."}

  - name: ChubbyUpgradeUnfinished
    interval: 4m
    input_series:
      - {series: 'chubby_cell_version{job="c", instance="a"}', values: '1x400'}
      - {series: 'chubby_newest_cell_version{job="c", instance="a"}', values: '2x400'}
    alert_rule_test:
      - {alertname: ChubbyUpgradeUnfinished, eval_time: 23h}
      - alertname: ChubbyUpgradeUnfinished
        eval_time: 25h
        exp_alerts:
          - exp_labels: {job: c, severity: warning}
            exp_annotations: {summary: "Some replica of c still runs the old build. Run chubby status."}

  - name: ChubbyClientsRefused
    interval: 1m
    input_series:
      - {series: 'chubby_clients_refused_total{job="c", instance="a"}', values: '7x5 8x3'}
    alert_rule_test:
      - {alertname: ChubbyClientsRefused, eval_time: 5m}
      - alertname: ChubbyClientsRefused
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: c, instance: a, severity: warning}
            exp_annotations: {summary: "a turns clients away for want of file descriptors."}

  - name: ChubbyLogDropped
    interval: 1m
    input_series:
      - {series: 'chubby_log_lines_dropped_total{job="c", instance="a"}', values: '7x5 8x3'}
    alert_rule_test:
      - {alertname: ChubbyLogDropped, eval_time: 5m}
      - alertname: ChubbyLogDropped
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: c, instance: a, severity: warning}
            exp_annotations: {summary: "The log of a is not being read, and lines are lost."}
