# serve run deploy/ray-serve.yaml
http_options: {host: 127.0.0.1, port: 8000}
applications:
  - name: attnserve
    import_path: attnserve.service.ray_serve:application
    args: {models: [imdb-rnn, toutiao-rnn], device: cpu}
    deployments:
      - name: attnserve
        autoscaling_config: {min_replicas: 1, max_replicas: 8, target_ongoing_requests: 64}
