# The whole service on one host. See docs/reference/service.md.
#
#   export TALKOVER_TOKEN=$(openssl rand -hex 24)
#   docker compose up --build --wait
#   talkover run examples/compose.yaml --server http://127.0.0.1:8000

x-settings: &settings
  TALKOVER_DATABASE_URL: postgresql://talkover:${POSTGRES_PASSWORD:-talkover}@postgres:5432/talkover
  TALKOVER_BROKER_URL: redis://redis:6379/0
  TALKOVER_TRACE_BASE_URL: ${TALKOVER_PUBLIC_URL:-http://api:8000}
  TALKOVER_ALLOWED_HOSTS: ${TALKOVER_ALLOWED_HOSTS:-agent}

x-talkover: &talkover
  build: .
  init: true
  restart: unless-stopped
  environment: *settings
  volumes:
    - data:/data
    - cache:/cache
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

services:
  postgres:
    image: postgres:15-bookworm
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: talkover
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-talkover}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, talkover]
      interval: 5s
      retries: 12

  redis:
    image: redis:7.0-bookworm
    user: redis
    restart: unless-stopped
    # Nothing needs to be saved: the database is the queue, and lost messages are sent again.
    command: [redis-server, --save, "", --appendonly, "no"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
      retries: 12

  migrate:
    <<: *talkover
    command: [talkover, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *talkover
    command: [talkover, serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *settings
      TALKOVER_TOKEN: ${TALKOVER_TOKEN:-}
      TALKOVER_PUBLIC_URL: ${TALKOVER_PUBLIC_URL:-http://127.0.0.1:8000}
      TALKOVER_KEEP_AUDIO_DAYS: ${TALKOVER_KEEP_AUDIO_DAYS:-}
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      start_period: 30s

  # One for every two cores: docker compose up --scale worker=4
  worker:
    <<: *talkover
    command: [talkover, worker]
    # For a SIP agent outside this network, also publish these UDP ports, from one worker only, as in
    # ports: ["20000-20399:20000-20399/udp"]. See docs/reference/protocols/sip.md.
    environment:
      <<: *settings
      TALKOVER_SIP_ADDRESS: ${TALKOVER_SIP_ADDRESS:-}
      TALKOVER_SIP_PORTS: ${TALKOVER_SIP_PORTS:-}
    # Longer than the longest call, so that a stop drains and cuts nothing off.
    stop_grace_period: 11m
    healthcheck:
      test: [CMD, talkover, worker, --check]
      interval: 30s
      timeout: 20s
      start_period: 30s

  agent:
    <<: *talkover
    command: [talkover, agent, --host, 0.0.0.0, --port, "8765", --sip-port, "5060"]
    environment: {}
    depends_on: {}
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8765))"]
      interval: 10s
      start_period: 5m  # The first start downloads a voice.

volumes:
  postgres:
  data:
  cache:
