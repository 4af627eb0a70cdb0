# Needs DAGFUSE_TOKEN and POSTGRES_PASSWORD in .env, and your servers in config.json: see docs/deployment.md.
name: dagfuse

services:
  dagfuse:
    build: .
    init: true # reaps what upstreams leave behind
    restart: unless-stopped
    stop_grace_period: 30s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ports: ["127.0.0.1:${DAGFUSE_PORT:-8000}:8000"]
    env_file:
      - { path: .env, required: false } # the variables that config.json names
    environment:
      DAGFUSE_TOKEN: ${DAGFUSE_TOKEN:?put a long random token in .env}
      DAGFUSE_CONFIG: /etc/dagfuse/config.json
      DAGFUSE_DATABASE_URL: postgresql://dagfuse@postgres:5432/dagfuse
      # Apart from the URL, so that it needs no escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?put a long random password in .env}
    configs:
      - { source: dagfuse, target: /etc/dagfuse/config.json }
    volumes: ["data:/data"]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:8000/readyz').then((reply) => process.exit(reply.ok ? 0 : 1))"]
      interval: 15s
      timeout: 10s
      start_period: 30s

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: dagfuse
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put a long random password in .env}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP: while it sets itself up, the image runs a server that answers on its socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=dagfuse]
      interval: 5s
      timeout: 5s
      start_period: 30s

configs:
  dagfuse:
    file: ./config.json

volumes:
  data:
  postgres:
