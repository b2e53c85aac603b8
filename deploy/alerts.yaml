# Prometheus alerting rules for `dialtrace record --metrics`, scraped as job="dialtrace".
# Load them with `rule_files:`, or put `groups:` under the `spec:` of a PrometheusRule.
groups:
  - name: dialtrace
    rules:
      - alert: DialtraceFault
        expr: dialtrace_findings > 0
        for: 5m # a node that reboots or an API server that restarts is back sooner
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} finds {{ $labels.id }} at {{ $labels.culprit }}"
          description: Run `dialtrace diagnose DIR --since 30m` on that node's recording for the evidence.

      - alert: DialtraceConnectsFailing
        expr: |
          sum without (outcome) (increase(dialtrace_connects_total{outcome=~"refused|unreachable|timeout|local_error"}[5m])) >= 5
          and
          sum without (outcome) (increase(dialtrace_connects_total{outcome=~"refused|unreachable|timeout|local_error"}[5m]))
            > 0.1 * sum without (outcome) (increase(dialtrace_connects_total[5m]))
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "Over a tenth of the connects from {{ $labels.instance }} to {{ $labels.server }} fail"

      - alert: DialtraceConnectsSlow
        # A connect takes over a second when its SYN or the answer was lost.
        expr: |
          sum without (le) (increase(dialtrace_connect_duration_seconds_bucket{le=~"1|1\\.0"}[10m]))
            < 0.95 * increase(dialtrace_connect_duration_seconds_count[10m]) - 5
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "Over 5% of the connects from {{ $labels.instance }} to {{ $labels.role }} take over a second"

      - alert: DialtraceUnexplained
        expr: dialtrace_unexplained > 0
        for: 20m # longer than the 15 minutes that one burst stays in view
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} sees control-plane trouble that no rule explains"
          description: Run `dialtrace diagnose DIR --since 30m` on that node's recording to see what it is.

      - alert: DialtraceLookupsFailing
        # NXDOMAIN is left out: a search path makes several for each lookup that works.
        expr: |
          sum without (result) (increase(dialtrace_lookups_total{result=~"servfail|refused|error|unanswered"}[5m])) >= 5
          and
          sum without (result) (increase(dialtrace_lookups_total{result=~"servfail|refused|error|unanswered"}[5m]))
            > 0.1 * sum without (result) (increase(dialtrace_lookups_total[5m]))
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "Over a tenth of the lookups from {{ $labels.instance }} at {{ $labels.resolver }} fail"

      - alert: DialtraceRoundTripSlow
        expr: dialtrace_round_trip_seconds > 0.2
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "A round trip from {{ $labels.instance }} to {{ $labels.server }} takes {{ $value | humanizeDuration }}"

      - alert: DialtraceRequestsUnanswered
        expr: increase(dialtrace_unanswered_requests_total[5m]) >= 5
        for: 10m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.server }} keeps leaving requests unanswered, as seen on {{ $labels.instance }}"

      - alert: DialtraceLosingEvents
        expr: increase(dialtrace_lost_events_total[10m]) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "The trace on {{ $labels.instance }} is incomplete: it keeps losing events"
          description: Narrow it with --ports, or raise the pod's CPU limit.

      - alert: DialtraceCannotWrite
        expr: increase(dialtrace_unwritten_rows_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "The recorder on {{ $labels.instance }} cannot write its segments"
          description: Its log gives the reason. The disk is probably full.

      - alert: DialtraceUploadsBehind
        expr: dialtrace_unsent_segments > 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Segments on {{ $labels.instance }} are waiting for upload"
          description: The recorder's log gives the reason. Past --keep-unsent the oldest are given up.

      - alert: DialtraceDown
        expr: up{job="dialtrace"} == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The recorder on {{ $labels.instance }} does not answer"
