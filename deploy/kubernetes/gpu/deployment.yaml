# What differs from the CPU variant.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: attnserve
spec:
  # One for each GPU that you have. A pod without one stays pending, and holds up every rollout.
  replicas: 1
  selector:
    matchLabels: {app: attnserve}
  # A cluster seldom has a spare GPU for an extra pod.
  strategy:
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: attnserve
          image: attnserve:gpu
          env:
            - {name: ATTNSERVE_DEVICE, value: cuda}
            - {name: ATTNSERVE_WORKERS, value: "4"}
          resources:
            requests: {cpu: "4", memory: 6Gi}
            limits: {cpu: "4", memory: 8Gi, nvidia.com/gpu: "1"}
