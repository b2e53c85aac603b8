rule_files: [../../deploy/alerts.yaml]
tests:
  - name: a lasting fault alerts, and a reboot does not
    interval: 1m
    input_series:
      - { series: 'dialtrace_findings{instance="a", id="port-filtered", culprit="192.0.2.13"}', values: 1x10 }
      - { series: 'dialtrace_findings{instance="b", id="listener-down", culprit="192.0.2.11"}', values: 0x5 1x2 0x2 }
    promql_expr_test:
      - expr: count by (instance) (count_over_time(ALERTS{alertname="DialtraceFault", alertstate="firing"}[10m]))
        eval_time: 10m
        exp_samples: [{ labels: '{instance="a"}', value: 1 }]

  - name: many failures alert, and a few among many connects do not
    interval: 1m
    input_series:
      - { series: 'dialtrace_connects_total{server="bad", outcome="timeout"}', values: 0+5x30 }
      - { series: 'dialtrace_connects_total{server="bad", outcome="connected"}', values: 0+10x30 }
      - { series: 'dialtrace_connects_total{server="busy", outcome="timeout"}', values: 0+2x30 }
      - { series: 'dialtrace_connects_total{server="busy", outcome="connected"}', values: 0+900x30 }
      - { series: 'dialtrace_connects_total{server="eyeballs", outcome="abandoned"}', values: 0+50x30 }
    promql_expr_test:
      - expr: count by (server) (ALERTS{alertname="DialtraceConnectsFailing", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{server="bad"}', value: 1 }]

  - name: many lost SYNs alert, and a few do not
    interval: 1m
    input_series:
      - { series: 'dialtrace_connect_duration_seconds_bucket{role="kas", le="1.0"}', values: 0+80x30 }
      - { series: 'dialtrace_connect_duration_seconds_count{role="kas"}', values: 0+100x30 }
      - { series: 'dialtrace_connect_duration_seconds_bucket{role="etcd", le="1.0"}', values: 0+99x30 }
      - { series: 'dialtrace_connect_duration_seconds_count{role="etcd"}', values: 0+100x30 }
    promql_expr_test:
      - expr: count by (role) (ALERTS{alertname="DialtraceConnectsSlow", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{role="kas"}', value: 1 }]

  - name: a recorder in trouble alerts, and one that is well does not
    interval: 1m
    input_series:
      - { series: 'dialtrace_lost_events_total{instance="ill"}', values: 0+9x40 }
      - { series: 'dialtrace_unwritten_rows_total{instance="ill"}', values: 0+9x40 }
      - { series: 'dialtrace_unsent_segments{instance="ill"}', values: 0+1x40 }
      - { series: 'up{instance="ill", job="dialtrace"}', values: 0x40 }
      - { series: 'dialtrace_lost_events_total{instance="well"}', values: 0x20 7x20 }
      - { series: 'dialtrace_unwritten_rows_total{instance="well"}', values: 0x40 }
      - { series: 'dialtrace_unsent_segments{instance="well"}', values: 1x40 }
      - { series: 'up{instance="well", job="dialtrace"}', values: 1x40 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{ labels: '{instance="ill"}', value: 4 }]

  - name: failing lookups, a slow path, a hung server and unexplained trouble alert, and their look-alikes do not
    interval: 1m
    input_series:
      - { series: 'dialtrace_lookups_total{instance="ill", result="unanswered"}', values: 0+5x30 }
      - { series: 'dialtrace_round_trip_seconds{instance="ill"}', values: 0.42x30 }
      - { series: 'dialtrace_unanswered_requests_total{instance="ill"}', values: 0+3x30 }
      - { series: 'dialtrace_unexplained{instance="ill"}', values: 1x30 }
      - { series: 'dialtrace_lookups_total{instance="well", result="nxdomain"}', values: 0+50x30 }
      - { series: 'dialtrace_lookups_total{instance="well", result="answered"}', values: 0+10x30 }
      - { series: 'dialtrace_round_trip_seconds{instance="well"}', values: 0.04x30 }
      - { series: 'dialtrace_unanswered_requests_total{instance="well"}', values: 0x25 9x5 }
      - { series: 'dialtrace_unexplained{instance="well"}', values: 0x15 1x15 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{instance="ill"}', value: 4 }]
