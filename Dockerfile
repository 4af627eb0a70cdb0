# Node for npx upstreams, uv for uvx upstreams and for dagfuse itself. Deno comes as a Python package.
FROM node:22-trixie-slim

RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git python3 python3-venv \
 && rm -rf /var/lib/apt/lists/*

ENV PATH=/opt/dagfuse/bin:/opt/uv/bin:$PATH
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv==0.13.15

WORKDIR /opt/source
# Dependencies first, so that a change to the source does not install them again.
COPY pyproject.toml uv.lock ./
RUN --mount=type=cache,target=/root/.cache/uv \
    uv venv --python /opt/uv/bin/python /opt/dagfuse \
 && VIRTUAL_ENV=/opt/dagfuse uv sync --active --frozen --no-dev --link-mode=copy --no-install-project
COPY README.md LICENSE ./
COPY migrations migrations
COPY sandbox sandbox
COPY server server
RUN --mount=type=cache,target=/root/.cache/uv \
    VIRTUAL_ENV=/opt/dagfuse uv sync --active --frozen --no-dev --link-mode=copy --compile-bytecode --no-editable \
    --reinstall-package dagfuse

# /data holds traces on their way to PostgreSQL, OAuth tokens, the embedding model, and what npx and uvx download.
RUN install -d -o node -g node /data
USER node
ENV HOME=/data DAGFUSE_HOME=/data/dagfuse
WORKDIR /data
VOLUME /data

EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
  CMD ["node", "-e", "fetch('http://127.0.0.1:8000/healthz').then((reply) => process.exit(reply.ok ? 0 : 1))"]
CMD ["dagfuse", "serve", "--http", "0.0.0.0:8000"]
