# prometheus --config.file deploy/prometheus/prometheus.yaml
global:
  scrape_interval: 15s
  evaluation_interval: 1m
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: attnserve
    # The server's API key, in a file beside this one. Leave this out if it has none.
    authorization: {credentials_file: api-key}
    static_configs:
      - targets: ["127.0.0.1:8000"]
