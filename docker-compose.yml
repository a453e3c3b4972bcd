# One broker, two workers and the server. From this machine: --ledger kafka://127.0.0.1:9092/fleets
name: tallystick

x-tallystick: &tallystick
  build: .
  environment:
    TALLYSTICK_LEDGER: kafka://kafka:19092/fleets
  volumes:
    # Holds the ledger's keys, which every worker needs. Back it up.
    - tallystick:/var/lib/tallystick
  depends_on:
    kafka:
      condition: service_healthy
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.1.1
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # With no replica, only a sync makes an acknowledged record outlast a power cut.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test:
        - CMD
        - /opt/kafka/bin/kafka-broker-api-versions.sh
        - --bootstrap-server
        - kafka:19092
      interval: 10s
      timeout: 20s
      retries: 6
      start_period: 30s
    restart: unless-stopped

  worker:
    <<: *tallystick
    command: [worker]
    deploy:
      replicas: 2
    stop_grace_period: 45s

  # It serves nobody until it has a token:
  #   docker compose exec server tallystick token create me --role admin
  server:
    <<: *tallystick
    command: [serve, --host, 0.0.0.0, --port, "8400"]
    ports:
      - 127.0.0.1:8400:8400
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8400/health")
      interval: 10s
      start_period: 30s

volumes:
  kafka:
  tallystick:
