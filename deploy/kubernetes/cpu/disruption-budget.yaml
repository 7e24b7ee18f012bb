apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: attnserve
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: attnserve}
