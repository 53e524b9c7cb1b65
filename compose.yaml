# One server, Redis and two worker nodes. docs/farm.md says how to start them.
x-tilesat: &tilesat
  build: .
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 100s
  depends_on:
    redis:
      condition: service_healthy

services:
  server:
    <<: *tilesat
    command: [serve, --host, 0.0.0.0, --broker, "redis://redis", --token-file, /run/secrets/tokens]
    ports: ["${TILESAT_PUBLISH:-127.0.0.1:8471}:8471"]
    networks: [default, broker]
    secrets: [tokens]

  worker:
    <<: *tilesat
    command: [worker, --broker, "redis://redis", --workers, "2"]
    networks: [broker]
    healthcheck:
      disable: true
    deploy:
      replicas: 2

  redis:
    image: redis:7.4-alpine
    # A job is accepted only once it is on disk.
    command: [redis-server, --appendonly, "yes", --appendfsync, always]
    restart: unless-stopped
    networks: [broker]
    volumes: [redis:/data]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

networks:
  # Whoever reaches Redis can read every module.
  broker:
    internal: true

secrets:
  tokens:
    file: ./tokens.txt

volumes:
  redis:
