# One broker: docker compose -f deploy/compose.yaml up --build
# The host reaches it at localhost:9092, other containers at kafka:29092, and a browser at http://localhost:8092.
name: minnow

services:
  kafka:
    build: ..
    image: minnow:local
    ports:
      - 127.0.0.1:9092:9092
      - 127.0.0.1:8092:8092
    environment:
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:29092
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,CONTAINERS://kafka:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      MINNOW_HTTP: ":8092"
    volumes:
      - data:/var/lib/kafka/data
    healthcheck:
      test: [CMD, kafka-broker-api-versions, --bootstrap-server, "localhost:9092"]
      interval: 2s

volumes:
  data:
