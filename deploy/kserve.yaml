apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: imdb-rnn # clients call /v2/models/imdb-rnn/infer
spec:
  predictor:
    minReplicas: 1
    containers:
      - name: kserve-container
        image: attnserve:cpu
        # For your own models, serve /mnt/models, and add the variables STORAGE_URI and
        # ATTNSERVE_API_KEY, or ATTNSERVE_NO_API_KEY if the ingress checks callers.
        args: [serve, imdb-rnn]
        env:
          - {name: PROTOCOL, value: v2}
          - {name: ATTNSERVE_PORT, value: "8080"}
        ports:
          - {containerPort: 8080, protocol: TCP}
        resources:
          requests: {cpu: "1", memory: 512Mi}
          limits: {cpu: "1", memory: 1Gi}
        securityContext:
          runAsNonRoot: true
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        readinessProbe:
          httpGet: {path: /v2/health/ready, port: 8080}
        livenessProbe:
          httpGet: {path: /v2/health/live, port: 8080}
