# Scrapes a plant's sorters. The rules and the dashboard identify each by the label `line`.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: seedsort
    # A viewer's account, from `seedsort account add prometheus --role viewer` on each line.
    basic_auth:
      username: prometheus
      password_file: seedsort.password
    # With web.certificate, add:
    # scheme: https
    # tls_config: {ca_file: plant-ca.pem}
    static_configs:
      - targets: ["sorter-1:8080"]
        labels: {line: sorter-1}
      - targets: ["sorter-2:8080"]
        labels: {line: sorter-2}
