# The demonstration without Kafka, on loopback ports:
# TIDEGAUGE_TOKEN=$(openssl rand -hex 16) docker compose -p tidegauge -f deploy/compose.http.yaml up --build

x-tidegauge: &tidegauge
  build: {context: .., dockerfile: deploy/Dockerfile}
  environment:
    TIDEGAUGE_TOKEN: ${TIDEGAUGE_TOKEN:?set TIDEGAUGE_TOKEN to any secret text}
  volumes: [data:/var/lib/tidegauge, ./http:/etc/tidegauge:ro]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

services:
  demo-files:
    <<: *tidegauge
    # Once only: a later export would shift the times away from those already in the state.
    entrypoint: [sh, -ec, test -f demo/config.yaml || tidegauge demo --export demo]
    healthcheck: {disable: true}

  tidegauge:
    <<: *tidegauge
    ports: ["127.0.0.1:8470:8470"]
    restart: unless-stopped
    stop_grace_period: 1m
    depends_on:
      demo-files: {condition: service_completed_successfully}

  traffic:
    <<: *tidegauge
    command:
      - send
      - /etc/tidegauge/config.yaml
      - --url=http://tidegauge:8470
      - --predictions=demo/predictions.jsonl.gz
      - --outcomes=demo/outcomes.jsonl.gz
      - --speed=${DEMO_SPEED:-1200}
    healthcheck: {disable: true}
    depends_on:
      tidegauge: {condition: service_healthy}

  prometheus:
    extends: {file: compose.yaml, service: prometheus}

  alertmanager:
    extends: {file: compose.yaml, service: alertmanager}

  grafana:
    extends: {file: compose.yaml, service: grafana}

volumes:
  data:
  prometheus:
