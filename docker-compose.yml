# Start the services with three workers, and then teach the model from a labelled file:
#   docker compose up -d --scale worker=3
#   docker compose run --rm -T producer < labelled.csv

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
    # redis.conf is copied because Redis does not run as root, and the mounted file may be readable
    # only by its owner. Protected mode is off so that the other containers can connect. On the host,
    # Redis's port is published on loopback only.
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

  # `serve` listens on every address of its container, so it requires tokens. Put
  # SMSFILTER_SEND_TOKEN and SMSFILTER_TEACH_TOKEN in .env. Without tokens, `serve` logs an error
  # and does not start, but the other services keep running.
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

  # To start the SMPP proxy, put SMPP_UPSTREAM=HOST:PORT and SMSFILTER_SEND_TOKEN in .env, and run:
  #   docker compose --profile smpp up -d
  smpp:
    <<: *smsfilter
    command: [smpp, --listen, "0.0.0.0:2775", --metrics, "0.0.0.0:9775", --upstream, "${SMPP_UPSTREAM:-}"]
    environment:
      SMSFILTER_REDIS_URL: redis://redis:6379
      SMSFILTER_SEND_TOKEN: ${SMSFILTER_SEND_TOKEN:-}
    # The proxy does not wait for Redis to start, because it forwards messages even when Redis is down.
    depends_on: []
    ports:
      - 127.0.0.1:${SMPP_PORT:-2775}:2775
      - 127.0.0.1:${SMPP_METRICS_PORT:-9775}:9775
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9775/healthz')"]
      interval: 10s
    stop_grace_period: 20s
    restart: unless-stopped
    profiles: [smpp]

  # `producer` has its own profile, so that `docker compose up` does not start it. The model is
  # taught only when you run this service yourself.
  producer:
    <<: *smsfilter
    command: [produce, "-"]
    profiles: [tools]

volumes:
  redis-data:
