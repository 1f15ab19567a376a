# The Compose stack's Prometheus. For your own, copy rule_files and the scrape job.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules/*.yaml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  - job_name: tidegauge  # TidegaugeDown and the health dashboard look for this name.
    static_configs:
      - targets: [tidegauge:8470]
    # If reading needs a token: authorization: {credentials_file: /etc/prometheus/tidegauge-token}
