global:
  scrape_interval: 15s
  evaluation_interval: 15s
  # The target's address is the same on every machine, so alerts name theirs here. Prometheus 3 expands it.
  external_labels:
    host: ${HOSTNAME}

rule_files:
  - alerts/*.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: gpuwhy
    static_configs:
      - targets: ["127.0.0.1:19473"]
