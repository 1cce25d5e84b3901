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
    # Other containers are not on its loopback. The host publishes it on loopback only.
    command: [redis-server, /etc/redis/redis.conf, --protected-mode, "no"]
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

  # In a profile, so that `up` teaches the model nothing by itself.
  producer:
    <<: *smsfilter
    command: [produce, "-"]
    profiles: [tools]

volumes:
  redis-data:
