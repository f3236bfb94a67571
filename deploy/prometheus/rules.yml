# Plant-wide alerts. Each line also raises local alarms for its operator.
groups:
  - name: seedsort
    rules:
      - alert: SorterDown
        expr: up{job="seedsort"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }} does not answer. Check its computer, its service and the network."
      - alert: SorterStalled
        expr: seedsort_status_age_seconds > 5
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }} answers, but its core has stopped. Restart its service."
      - alert: SorterNotSorting
        expr: seedsort_alarm_active{alarm=~"fault|link|held"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }} has stood with the alarm {{ $labels.alarm }}. Its page says why."
      - alert: SorterMissing
        expr: |
          sum by (line) (rate(seedsort_kernels_total{fate="missed"}[5m]))
            / sum by (line) (rate(seedsort_kernels_total[5m])) > 0.001
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }} lets bad seed pass unblown. Run seedsort check, and check its link."
      - alert: SorterLosingLines
        expr: rate(seedsort_lines_lost_total[5m]) / rate(seedsort_lines_total[5m]) > 0.001
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }} loses camera lines, and good seed with them. Check its camera's link and its load."
      - alert: SorterNeedsAttention
        expr: seedsort_alarm_active{alarm!~"fault|link|held|misses|lines_lost"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }} has had the alarm {{ $labels.alarm }} for a quarter of an hour. Its page says what to do."
