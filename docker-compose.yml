# One host, for trying xbertd: one broker, and ports on loopback only. See docs/deploy.md.
name: xbertd

x-xbertd: &xbertd
  build: { context: ., dockerfile: deploy/Dockerfile, target: cpu }
  environment:
    XBERTD_KAFKA_BROKERS: kafka:19092
    XBERTD_DATABASE_URL: postgresql://xbertd:${POSTGRES_PASSWORD:-xbertd}@postgres/xbertd
    XBERTD_REGISTRY: /models
    XBERTD_METRICS_HOST: 0.0.0.0
  volumes: ["models:/models"]

x-worker: &worker
  <<: *xbertd
  init: true
  restart: unless-stopped
  stop_grace_period: 15s
  depends_on:
    topics: { condition: service_completed_successfully }
    postgres: { condition: service_healthy }

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  postgres:
    image: postgres:18
    restart: unless-stopped
    ports: ["127.0.0.1:5432:5432"]
    environment:
      POSTGRES_USER: xbertd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-xbertd}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=xbertd]
      interval: 5s
      retries: 12

  topics:
    <<: *xbertd
    command: [topics, create]
    depends_on:
      kafka: { condition: service_healthy }

  worker: *worker

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build: { context: ., dockerfile: deploy/Dockerfile, target: cuda }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

volumes:
  kafka:
  postgres:
  models:
