apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: attnserve
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: attnserve}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
