# One Kafka broker, and the Spark job that turns its events into counts. See docs/pipeline.md.
# `stoplab cluster start` runs this file with a free port. By hand: stoplab cluster build && docker compose up

x-labels: &labels
  stoplab.owner: ${STOPLAB_OWNER:-compose}
  stoplab.cluster: "1"

x-service: &service
  image: ${STOPLAB_STREAM_IMAGE:-stoplab-stream:latest}
  labels: *labels
  init: true
  restart: on-failure
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  pids_limit: 512
  cpus: ${STOPLAB_STREAM_CPUS:-2}
  # At a step's end every host of a lab wakes at once, and the counts should not queue behind them.
  cpu_shares: 8192
  logging:
    driver: json-file
    options: {max-size: 5m, max-file: "2"}

services:
  kafka:
    <<: *service
    command: [broker]
    mem_limit: 512m
    environment:
      HOST_PORT: ${STOPLAB_KAFKA_PORT:-9094}
    ports: ["127.0.0.1:${STOPLAB_KAFKA_PORT:-9094}:9094"]

  spark:
    <<: *service
    command: [job, "kafka:9092"]
    mem_limit: 1000m

networks:
  default:
    labels: *labels
