# A demonstration on loopback ports, with no passwords:
# docker compose -p tidegauge -f deploy/compose.yaml up --build

x-tidegauge: &tidegauge
  build: {context: .., dockerfile: deploy/Dockerfile}
  environment:
    TIDEGAUGE_BOOTSTRAP_SERVERS: kafka:9092
  volumes: [data:/var/lib/tidegauge]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

x-after-setup: &after-setup
  demo-files: {condition: service_completed_successfully}
  topics: {condition: service_completed_successfully}

services:
  kafka:
    image: &kafka-image apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 15s
      start_period: 1m

  topics:
    image: *kafka-image
    command:
      - sh
      - -ec
      - >-
        for topic in predictions outcomes; do
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists --topic $$topic;
        done
    depends_on:
      kafka: {condition: service_healthy}

  demo-files:
    <<: *tidegauge
    # Once only: a later export would shift the times away from those already in the state.
    entrypoint: [sh, -ec, test -f demo/config.yaml || tidegauge demo --export demo]
    healthcheck: {disable: true}

  tidegauge:
    <<: *tidegauge
    command: [run, demo/config.yaml]
    ports: ["127.0.0.1:8470:8470"]
    restart: unless-stopped
    stop_grace_period: 1m
    depends_on: *after-setup

  traffic:
    <<: *tidegauge
    command:
      - send
      - demo/config.yaml
      - --predictions=demo/predictions.jsonl.gz
      - --outcomes=demo/outcomes.jsonl.gz
      - --speed=${DEMO_SPEED:-1200}
    healthcheck: {disable: true}
    depends_on: *after-setup

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
    volumes: [./prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yaml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    volumes: [./alertmanager:/etc/alertmanager:ro]
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    image: grafana/grafana:12.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  data:
  kafka:
  prometheus:
