# UNTESTED: no Docker engine has run this file.
# Two replicas, on ports 8700 and 8701 of this machine's loopback. Put a TLS proxy in front to expose them.
#
#   export POSTGRES_PASSWORD=$(openssl rand -hex 24) REMIT_OPERATOR_TOKEN=$(openssl rand -hex 24)
#   docker compose -f deploy/compose.yaml up --build
name: remit

x-hub: &hub
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  command: ["--public-host", "${PUBLIC_HOST:-localhost}", "--public-host", "127.0.0.1"]
  environment:
    REMIT_HUB_DATABASE: postgresql://remit:${POSTGRES_PASSWORD:?}@postgres/remit
    REMIT_HUB_NATS: nats://nats:4222
    REMIT_OPERATOR_TOKEN: ${REMIT_OPERATOR_TOKEN:?}
  depends_on:
    postgres:
      condition: service_healthy
    nats:
      condition: service_started
  restart: unless-stopped
  stop_grace_period: 20s

services:
  hub-1:
    <<: *hub
    ports: ["127.0.0.1:8700:8700"]
  hub-2:
    <<: *hub
    ports: ["127.0.0.1:8701:8700"]
  nats:
    image: nats:2
    restart: unless-stopped
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: remit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "remit"]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  postgres:
