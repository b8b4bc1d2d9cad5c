# For `promtool test rules`. Each alert is silent at one time and fires at a later one.
rule_files: [../../monitoring/alerts.yaml]
tests:
  - name: a crowd that keeps moving is no pile-up
    interval: 1m
    input_series:
      - {series: 'pglockext_waiting{instance="a"}', values: '40x10'}
      - {series: 'pglockext_max_wait_seconds{instance="a"}', values: '0.1x4 60+60x5'}
    alert_rule_test:
      - {alertname: PostgresLockPileUp, eval_time: 4m}
      - alertname: PostgresLockPileUp
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: 40 sessions wait for locks on a
              next_step: TABLE pglockext.blockers

  - name: only blockers that do no work
    interval: 1m
    input_series:
      - {series: 'pglockext_blockers_max_wait_seconds{instance="a",kind="active"}', values: '10+60x3'}
      - {series: 'pglockext_blockers_max_wait_seconds{instance="a",kind="idle_in_transaction"}', values: '10+60x3'}
    alert_rule_test:
      - {alertname: PostgresIdleBlocker, eval_time: 0m}
      - alertname: PostgresIdleBlocker
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, kind: idle_in_transaction, severity: warning}
            exp_annotations:
              summary: A blocker on a is doing no work (idle_in_transaction)
              next_step: TABLE pglockext.blockers

  - name: a long wait
    interval: 1m
    input_series:
      - {series: 'pglockext_max_wait_seconds{instance="a"}', values: '0+60x10'}
    alert_rule_test:
      - {alertname: PostgresLongLockWait, eval_time: 5m}
      - alertname: PostgresLongLockWait
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: A session on a has waited 6m 0s for a lock
              next_step: TABLE pglockext.wait_tree

  - name: deadlocks add up over lock types
    interval: 1m
    input_series:
      - {series: 'pglockext_locks_deadlocks_total{instance="a",locktype="relation"}', values: '0x15 1x4 2x5'}
      - {series: 'pglockext_locks_deadlocks_total{instance="a",locktype="transactionid"}', values: '0x15 1x4 2x5'}
    alert_rule_test:
      - {alertname: PostgresRepeatedDeadlocks, eval_time: 18m}
      - alertname: PostgresRepeatedDeadlocks
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Deadlocks keep happening on a
              next_step: TABLE pglockext.deadlocks

  - name: a lock table that fills
    interval: 1m
    input_series:
      - {series: 'pglockext_lock_table_used_ratio{instance="a"}', values: '0.5 0.9 0.5 0.9 0.9'}
    alert_rule_test:
      - {alertname: PostgresLockTableNearlyFull, eval_time: 2m}
      - alertname: PostgresLockTableNearlyFull
        eval_time: 4m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: The lock table of a is 90% full
              next_step: TABLE pglockext.lock_table

  - name: misses must be many and a large share
    interval: 1m
    input_series:
      - {series: 'pglockext_fastpath_locks_total{instance="a",path="fastpath"}', values: '0+3000000x30'}
      - {series: 'pglockext_fastpath_locks_total{instance="a",path="group_full"}', values: '0+1200000x30'}
      - {series: 'pglockext_fastpath_locks_total{instance="busy",path="fastpath"}', values: '0+90000000x30'}
      - {series: 'pglockext_fastpath_locks_total{instance="busy",path="group_full"}', values: '0+1200000x30'}
      - {series: 'pglockext_fastpath_locks_total{instance="quiet",path="group_full"}', values: '0+600x30'}
    alert_rule_test:
      - {alertname: PostgresFastPathMisses, eval_time: 10m}
      - alertname: PostgresFastPathMisses
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: 20k locks a second miss the fast path on a
              next_step: TABLE pglockext.advice

  - name: notices raise no alert
    interval: 1m
    input_series:
      - {series: 'pglockext_advice_findings{instance="a",finding="hot_rows",severity="warning"}', values: '1x70'}
      - {series: 'pglockext_advice_findings{instance="a",finding="group_skew",severity="notice"}', values: '1x70'}
    alert_rule_test:
      - {alertname: PostgresLockAdvice, eval_time: 30m}
      - alertname: PostgresLockAdvice
        eval_time: 65m
        exp_alerts:
          - exp_labels: {instance: a, finding: hot_rows, severity: info}
            exp_annotations:
              summary: There is advice about hot_rows on a
              next_step: TABLE pglockext.advice

  - name: a stopped sampler, and a library that is not preloaded
    interval: 1m
    input_series:
      - {series: 'pglockext_collector_sampler_up{instance="a"}', values: '1x5 0x20'}
      - {series: 'pglockext_collector_sampler_up{instance="fine"}', values: '1x25'}
      - {series: 'pglockext_waiting{instance="fine"}', values: '0x25'}
      - {series: 'pglockext_waiting{instance="b"}', values: '0x25'}
    alert_rule_test:
      - {alertname: PglockextNotCollecting, eval_time: 5m}
      - alertname: PglockextNotCollecting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: pglockext records no statistics or no history on a
              next_step: TABLE pglockext.info
          - exp_labels: {instance: b, severity: warning}
            exp_annotations:
              summary: pglockext records no statistics or no history on b
              next_step: TABLE pglockext.info
