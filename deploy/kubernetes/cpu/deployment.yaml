apiVersion: apps/v1
kind: Deployment
metadata:
  name: attnserve
spec:
  selector:
    matchLabels: {app: attnserve}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: attnserve}
    spec:
      # The drain period, then a request's deadline of 30 seconds, and some to spare.
      terminationGracePeriodSeconds: 45
      # Or the Service would set ATTNSERVE_PORT to a URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: attnserve}
      containers:
        - name: attnserve
          image: attnserve:cpu
          ports:
            - {name: http, containerPort: 8000}
          env:
            - {name: ATTNSERVE_DEVICE, value: cpu}
            # Go on serving while the Service learns that this pod is leaving.
            - {name: ATTNSERVE_DRAIN_SECONDS, value: "10"}
            - name: ATTNSERVE_API_KEY
              valueFrom:
                secretKeyRef: {name: attnserve, key: api-key}
          # To serve your own models, and only those, mount a volume at /models. Of several,
          # name one in ATTNSERVE_DEFAULT_MODEL, or have each request name its own.
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
