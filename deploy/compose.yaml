# docker compose -f deploy/compose.yaml up --build
services:
  attnserve:
    build: ..
    image: attnserve
    ports: ["127.0.0.1:8000:8000"]
    environment:
      ATTNSERVE_DEVICE: cuda # exit with the cause if the GPU is unusable
      # Your own models need a key, or this, which is safe while the port is on 127.0.0.1:
      # ATTNSERVE_NO_API_KEY: "1"
    # To serve your own models, and only those:
    # volumes: ["/path/to/models:/models:ro"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 35s # longer than a request's deadline
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
