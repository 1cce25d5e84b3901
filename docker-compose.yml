# docker compose up -d --scale worker=3
# docker compose run --rm -T producer < labelled.csv

x-smsfilter: &smsfilter
  build: .
  environment:
    SMSFILTER_REDIS_URL: redis://redis:6379
  depends_on:
    redis:
      condition: service_healthy

services:
  redis:
    image: redis:8
    # The server drops root, and the checkout's file may be readable only by its owner: so copy it.
    # Other containers are not on its loopback. The host publishes it on loopback only.
    command:
      - sh
      - -c
      - >-
        install -m 644 /etc/redis/redis.conf /tmp/redis.conf &&
        exec docker-entrypoint.sh redis-server /tmp/redis.conf --protected-mode no
    ports:
      - 127.0.0.1:${REDIS_PORT:-6379}:6379
    volumes:
      - ./config/redis.conf:/etc/redis/redis.conf:ro
      - redis-data:/data
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 60
    restart: unless-stopped

  worker:
    <<: *smsfilter
    command: [worker]
    healthcheck:
      test: [CMD, smsfilter, health]
      interval: 10s
      start_period: 60s
    stop_grace_period: 30s
    restart: unless-stopped

  # Inside its container it is not on loopback, so it needs tokens: put them in .env.
  # Without them it logs that and does not start; the other services run on.
  serve:
    <<: *smsfilter
    command: [serve, --host, 0.0.0.0]
    environment:
      SMSFILTER_REDIS_URL: redis://redis:6379
      SMSFILTER_SEND_TOKEN: ${SMSFILTER_SEND_TOKEN:-}
      SMSFILTER_TEACH_TOKEN: ${SMSFILTER_TEACH_TOKEN:-}
    ports:
      - 127.0.0.1:${HTTP_PORT:-8000}:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
    restart: unless-stopped

  # Put SMPP_UPSTREAM=HOST:PORT and a token in .env, and run: docker compose --profile smpp up -d
  smpp:
    <<: *smsfilter
    command: [smpp, --listen, "0.0.0.0:2775", --metrics, "0.0.0.0:9775", --upstream, "${SMPP_UPSTREAM:-}"]
    environment:
      SMSFILTER_REDIS_URL: redis://redis:6379
      SMSFILTER_SEND_TOKEN: ${SMSFILTER_SEND_TOKEN:-}
    depends_on: [] # It passes messages on without Redis.
    ports:
      - 127.0.0.1:${SMPP_PORT:-2775}:2775
      - 127.0.0.1:${SMPP_METRICS_PORT:-9775}:9775
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9775/healthz')"]
      interval: 10s
    stop_grace_period: 20s
    restart: unless-stopped
    profiles: [smpp]

  # In a profile, so that `up` teaches the model nothing by itself.
  producer:
    <<: *smsfilter
    command: [produce, "-"]
    profiles: [tools]

volumes:
  redis-data:
