# promtool test rules rules.test.yml. Line a is faulty, and line b is healthy.
rule_files: [rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="seedsort",line="a"}', values: '1 1 0x5'}
      - {series: 'up{job="seedsort",line="b"}', values: '1 1 0 1x5'}
    alert_rule_test:
      - {eval_time: 2m, alertname: SorterDown, exp_alerts: []}
      - eval_time: 3m
        alertname: SorterDown
        exp_alerts:
          - exp_labels: {line: a, severity: critical, job: seedsort}
            exp_annotations: {summary: "a does not answer. Check its computer, its service and the network."}
  - interval: 1m
    input_series:
      - {series: 'seedsort_status_age_seconds{line="a"}', values: '0 0+60x5'}
      - {series: 'seedsort_status_age_seconds{line="b"}', values: '0.01x6'}
    alert_rule_test:
      - {eval_time: 1m, alertname: SorterStalled, exp_alerts: []}
      - eval_time: 3m
        alertname: SorterStalled
        exp_alerts:
          - exp_labels: {line: a, severity: critical}
            exp_annotations: {summary: "a answers, but its core has stopped. Restart its service."}
  - interval: 1m
    input_series:
      - {series: 'seedsort_alarm_active{line="a",alarm="fault"}', values: '0 1x5'}
      - {series: 'seedsort_alarm_active{line="b",alarm="specks"}', values: '1x6'}
    alert_rule_test:
      - {eval_time: 2m, alertname: SorterNotSorting, exp_alerts: []}
      - eval_time: 3m
        alertname: SorterNotSorting
        exp_alerts:
          - exp_labels: {line: a, severity: critical, alarm: fault}
            exp_annotations: {summary: "a has stood with the alarm fault. Its page says why."}
  - interval: 1m
    input_series:
      - {series: 'seedsort_kernels_total{line="a",fate="accepted"}', values: '0+9000x20'}
      - {series: 'seedsort_kernels_total{line="a",fate="missed"}', values: '0+20x20'}
      - {series: 'seedsort_kernels_total{line="b",fate="accepted"}', values: '0+9000x20'}
      - {series: 'seedsort_kernels_total{line="b",fate="missed"}', values: '0+2x20'}
      - {series: 'seedsort_kernels_total{line="idle",fate="missed"}', values: '5x20'}
    alert_rule_test:
      - {eval_time: 4m, alertname: SorterMissing, exp_alerts: []}
      - eval_time: 10m
        alertname: SorterMissing
        exp_alerts:
          - exp_labels: {line: a, severity: critical}
            exp_annotations: {summary: "a lets bad seed pass unblown. Run seedsort check, and check its link."}
  - interval: 1m
    input_series:
      - {series: 'seedsort_lines_total{line="a"}', values: '0+30000x20'}
      - {series: 'seedsort_lines_lost_total{line="a"}', values: '0+100x20'}
      - {series: 'seedsort_lines_total{line="b"}', values: '0+30000x20'}
      - {series: 'seedsort_lines_lost_total{line="b"}', values: '0+3x20'}
    alert_rule_test:
      - {eval_time: 9m, alertname: SorterLosingLines, exp_alerts: []}
      - eval_time: 15m
        alertname: SorterLosingLines
        exp_alerts:
          - exp_labels: {line: a, severity: warning}
            exp_annotations: {summary: "a loses camera lines, and good seed with them. Check its camera's link and its load."}
  - interval: 1m
    input_series:
      - {series: 'seedsort_alarm_active{line="a",alarm="disk"}', values: '1x20'}
      - {series: 'seedsort_alarm_active{line="b",alarm="fault"}', values: '1x20'}
    alert_rule_test:
      - {eval_time: 14m, alertname: SorterNeedsAttention, exp_alerts: []}
      - eval_time: 16m
        alertname: SorterNeedsAttention
        exp_alerts:
          - exp_labels: {line: a, severity: warning, alarm: disk}
            exp_annotations: {summary: "a has had the alarm disk for a quarter of an hour. Its page says what to do."}
