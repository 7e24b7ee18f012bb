apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: attnserve
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: attnserve}
  minReplicas: 2
  maxReplicas: 20
  # The CPU is the right signal beside a GPU too, since it does the tokenising and the HTTP.
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
