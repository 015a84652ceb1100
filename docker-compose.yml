# One Kafka broker, and the Spark job that turns its events into counts. See docs/pipeline.md.
# `stoplab cluster start` runs this file with a free port and a new password. By hand:
#   stoplab cluster build && STOPLAB_KAFKA_PASSWORD=$(openssl rand -hex 32) docker compose up

x-labels: &labels
  stoplab.owner: ${STOPLAB_OWNER:-compose}
  stoplab.cluster: "1"

x-login: &login
  STOPLAB_KAFKA_PASSWORD: ${STOPLAB_KAFKA_PASSWORD:?set it to a secret of letters and digits}

x-service: &service
  image: ${STOPLAB_STREAM_IMAGE:-stoplab-stream:latest}
  labels: *labels
  init: true
  restart: on-failure
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # While the broker is down, Docker would otherwise ask the machine's resolver for a host named kafka.
  dns: [127.0.0.1]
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
      <<: *login
      HOST_PORT: ${STOPLAB_KAFKA_PORT:-9094}
    ports: ["127.0.0.1:${STOPLAB_KAFKA_PORT:-9094}:9094"]
    networks: [default, job]

  spark:
    <<: *service
    command: [job, "kafka:9092"]
    mem_limit: 1000m
    environment: *login
    networks: [job]

networks:
  default:
    labels: *labels
  # Spark's shuffle listens on every address and asks for no password, so this machine gets no address on its network.
  job:
    labels: *labels
    internal: true
    driver_opts: {com.docker.network.bridge.inhibit_ipv4: "true"}
