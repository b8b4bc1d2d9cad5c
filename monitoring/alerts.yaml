# Prometheus alert rules for the metrics of queries.yaml. The thresholds are starting points.
groups:
  - name: pglockext
    rules:
      - alert: PostgresLockPileUp
        expr: pglockext_waiting >= 10 and pglockext_max_wait_seconds > 5
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value }} sessions wait for locks on {{ $labels.instance }}'
          next_step: TABLE pglockext.blockers

      - alert: PostgresIdleBlocker
        expr: pglockext_blockers_max_wait_seconds{kind=~"idle|idle_in_transaction|waiting_for_client|prepared_transaction"} > 30
        labels: {severity: warning}
        annotations:
          summary: 'A blocker on {{ $labels.instance }} is doing no work ({{ $labels.kind }})'
          next_step: TABLE pglockext.blockers

      - alert: PostgresLongLockWait
        expr: pglockext_max_wait_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: 'A session on {{ $labels.instance }} has waited {{ $value | humanizeDuration }} for a lock'
          next_step: TABLE pglockext.wait_tree

      - alert: PostgresRepeatedDeadlocks
        expr: sum without (locktype) (increase(pglockext_locks_deadlocks_total[15m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: 'Deadlocks keep happening on {{ $labels.instance }}'
          next_step: TABLE pglockext.deadlocks

      - alert: PostgresLockTableNearlyFull
        expr: pglockext_lock_table_used_ratio >= 0.8
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'The lock table of {{ $labels.instance }} is {{ $value | humanizePercentage }} full'
          next_step: TABLE pglockext.lock_table

      - alert: PostgresFastPathMisses
        expr: |
          sum without (path) (rate(pglockext_fastpath_locks_total{path!="fastpath"}[5m])) > 10000
          and
          sum without (path) (rate(pglockext_fastpath_locks_total{path!="fastpath"}[5m]))
            > 0.1 * sum without (path) (rate(pglockext_fastpath_locks_total[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanize }} locks a second miss the fast path on {{ $labels.instance }}'
          next_step: TABLE pglockext.advice

      - alert: PostgresLockAdvice
        expr: sum without (severity) (pglockext_advice_findings{severity!="notice"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: 'There is advice about {{ $labels.finding }} on {{ $labels.instance }}'
          next_step: TABLE pglockext.advice

      - alert: PglockextNotCollecting
        expr: |
          pglockext_collector_hooked_backends == 0
          or pglockext_collector_sampler_up == 0
          or (pglockext_waiting unless pglockext_collector_sampler_up)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'pglockext records no statistics or no history on {{ $labels.instance }}'
          next_step: TABLE pglockext.info
