# Three nodes to try things on: docker compose --file packaging/compose.yaml up --build
#
# Clients on this machine use localhost:9092, 9093 and 9094, and other containers use logmill-1:19092 and so on.
# The console is at http://localhost:9644. Nobody logs in, so the ports are published on loopback only.
name: logmill

x-node: &node
  build: { context: .., dockerfile: packaging/Dockerfile }
  command: [start]
  restart: on-failure
  stop_grace_period: 2m
  healthcheck: { test: [CMD, logmill, cluster, health], interval: 5s, start_period: 30s }

x-environment: &environment
  LOGMILL_SEEDS: logmill-1:9645,logmill-2:9645,logmill-3:9645
  LOGMILL_PEER_LISTEN: 0.0.0.0:9645
  LOGMILL_HTTP: 0.0.0.0:9644
  LOGMILL_LISTENERS: INSIDE://0.0.0.0:19092,OUTSIDE://0.0.0.0:9092
  LOGMILL_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT
  LOGMILL_BROKERS: 127.0.0.1:19092

services:
  logmill-1:
    <<: *node
    hostname: logmill-1
    environment:
      <<: *environment
      LOGMILL_NODE_ID: "1"
      LOGMILL_ADVERTISED_LISTENERS: OUTSIDE://localhost:9092
    ports: ["127.0.0.1:9092:9092", "127.0.0.1:9644:9644"]
    volumes: ["data-1:/var/lib/logmill"]
  logmill-2:
    <<: *node
    hostname: logmill-2
    environment:
      <<: *environment
      LOGMILL_NODE_ID: "2"
      LOGMILL_ADVERTISED_LISTENERS: OUTSIDE://localhost:9093
    ports: ["127.0.0.1:9093:9092", "127.0.0.1:9645:9644"]
    volumes: ["data-2:/var/lib/logmill"]
  logmill-3:
    <<: *node
    hostname: logmill-3
    environment:
      <<: *environment
      LOGMILL_NODE_ID: "3"
      LOGMILL_ADVERTISED_LISTENERS: OUTSIDE://localhost:9094
    ports: ["127.0.0.1:9094:9092", "127.0.0.1:9646:9644"]
    volumes: ["data-3:/var/lib/logmill"]

volumes: { data-1: {}, data-2: {}, data-3: {} }
