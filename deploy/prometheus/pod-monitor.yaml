# For the Prometheus Operator. Apply it in the namespace of deploy/kubernetes, whose key it uses.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: attnserve
spec:
  selector:
    matchLabels: {app: attnserve}
  jobLabel: app # so that the job is attnserve, as the alerts expect
  podMetricsEndpoints:
    - port: http
      authorization:
        credentials: {name: attnserve, key: api-key}
