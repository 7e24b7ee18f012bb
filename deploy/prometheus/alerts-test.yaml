# Each alert is quiet while all is well, and fires once it is not.
rule_files: [alerts.yaml]
evaluation_interval: 5m
tests:
  - name: The service fails after an hour
    interval: 1m
    input_series:
      - {series: 'up{job="attnserve"}', values: 1x60 0x60}
      - {series: 'attnserve_requests_total{route="/classify",status="200"}', values: 0+100x120}
      - {series: 'attnserve_requests_total{route="/classify",status="429"}', values: 0+1x60 70+10x60}
      - {series: 'attnserve_model_load_failed{model="a"}', values: 0x60 1x60}
      - {series: 'attnserve_records_lost_total{reason="disk_error"}', values: 0x60 1+1x60}
      - {series: 'attnserve_llm_calls_total{model="a"}', values: 0+10x120}
      - {series: 'attnserve_llm_failures_total{model="a",reason="timeout"}', values: 0+1x120}
      - {series: 'attnserve_llm_skipped_total{model="a",reason="down"}', values: 0x60 9+9x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 1h, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="AttnserveDown"}', value: 1}
          - {labels: '{alertname="AttnserveRefusesRequests"}', value: 1}
          - {labels: '{alertname="AttnserveModelNotLoaded"}', value: 1}
          - {labels: '{alertname="AttnserveLosesRecords"}', value: 1}
          - {labels: '{alertname="AttnserveLlmFails"}', value: 1}

  - name: The traffic changes on its fourth day, and only the busy model has enough to tell by
    interval: 1h
    input_series:
      - {series: 'attnserve_score_count{model="busy"}', values: 0+100x96}
      - {series: 'attnserve_score_sum{model="busy"}', values: 0+90x72 6560+80x23}
      - {series: 'attnserve_abstentions_total{model="busy"}', values: 0+10x72 750+30x23}
      - {series: 'attnserve_familiarity_count{model="busy"}', values: 0+100x96}
      - {series: 'attnserve_familiarity_bucket{model="busy",le="0.05"}', values: 0+5x72 380+20x23}
      - {series: 'attnserve_score_count{model="quiet"}', values: 0+2x96}
      - {series: 'attnserve_abstentions_total{model="quiet"}', values: 0x72 1+1x23}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 3d, exp_samples: []}
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 4d
        exp_samples:
          - {labels: '{alertname="AttnserveAbstainsMore",model="busy"}', value: 1}
          - {labels: '{alertname="AttnserveScoresFall",model="busy"}', value: 1}
          - {labels: '{alertname="AttnserveTextsAreUnfamiliar",model="busy"}', value: 1}
