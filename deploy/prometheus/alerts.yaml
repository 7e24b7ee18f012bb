# promtool test rules deploy/prometheus/alerts-test.yaml
groups:
  - name: attnserve-service
    rules:
      - alert: AttnserveDown
        expr: up{job="attnserve"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The server cannot be scraped. It is down, or Prometheus has the wrong key.
      - alert: AttnserveRefusesRequests
        expr: |
          sum(rate(attnserve_requests_total{status=~"429|5.."}[5m]))
            / sum(rate(attnserve_requests_total{route!~"/healthz|/readyz|/metrics|/v2/health/.*"}[5m]))
            > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of requests are refused or fail. Add workers, or read the log.
      - alert: AttnserveModelNotLoaded
        expr: max by (model) (attnserve_model_load_failed) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The file of {{ $labels.model }} cannot be loaded. GET /models says why.
      - alert: AttnserveLosesRecords
        expr: sum by (reason) (increase(attnserve_records_lost_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Texts are answered but not recorded ({{ $labels.reason }}).
      - alert: AttnserveLlmFails
        expr: |
          (
            sum by (model) (rate(attnserve_llm_failures_total[30m]))
            + sum by (model) (rate(attnserve_llm_skipped_total[30m]))
          ) / (
            sum by (model) (rate(attnserve_llm_calls_total[30m]))
            + sum by (model) (rate(attnserve_llm_skipped_total[30m]))
          ) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The LLM answers under 80% of what {{ $labels.model }} passes on. The log and the metrics say why.

  # Each sets the last day against the week before it, if that day has 200 texts or more.
  - name: attnserve-traffic
    interval: 5m
    rules:
      - alert: AttnserveAbstainsMore
        expr: |
          (
            sum by (model) (increase(attnserve_abstentions_total[1d]))
              / sum by (model) (increase(attnserve_score_count[1d]))
            - sum by (model) (increase(attnserve_abstentions_total[7d] offset 1d))
              / sum by (model) (increase(attnserve_score_count[7d] offset 1d))
          ) > 0.1
          and sum by (model) (increase(attnserve_score_count[1d])) >= 200
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} abstains ten points more often than last week. Run `attnserve monitor`."
      - alert: AttnserveScoresFall
        expr: |
          (
            sum by (model) (increase(attnserve_score_sum[1d]))
              / sum by (model) (increase(attnserve_score_count[1d]))
            - sum by (model) (increase(attnserve_score_sum[7d] offset 1d))
              / sum by (model) (increase(attnserve_score_count[7d] offset 1d))
          ) < -0.05
          and sum by (model) (increase(attnserve_score_count[1d])) >= 200
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} is less sure than last week. Run `attnserve monitor`."
      - alert: AttnserveTextsAreUnfamiliar
        expr: |
          (
            sum by (model) (increase(attnserve_familiarity_bucket{le="0.05"}[1d]))
              / sum by (model) (increase(attnserve_familiarity_count[1d]))
            - sum by (model) (increase(attnserve_familiarity_bucket{le="0.05"}[7d] offset 1d))
              / sum by (model) (increase(attnserve_familiarity_count[7d] offset 1d))
          ) > 0.05
          and sum by (model) (increase(attnserve_familiarity_count[1d])) >= 200
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: More texts are unfamiliar to {{ $labels.model }} than last week. Run `attnserve monitor`.
