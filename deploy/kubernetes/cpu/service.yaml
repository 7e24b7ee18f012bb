apiVersion: v1
kind: Service
metadata:
  name: attnserve
spec:
  selector: {app: attnserve}
  ports:
    - {name: http, port: 80, targetPort: http}
