# From the repository's root: docker build -f deploy/Dockerfile -t tidegauge .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY detectors detectors
COPY sinks sinks
COPY tidegauge tidegauge
COPY monitor monitor
COPY docs/runbook.md docs/runbook.md
COPY deploy/notices.py ./
RUN python -m venv /opt/tidegauge \
    && /opt/tidegauge/bin/pip install --no-cache-dir --constraint constraints.txt ".[aws,otlp,registry]" \
    && /opt/tidegauge/bin/python notices.py > /opt/tidegauge/THIRD_PARTY_NOTICES

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/tidegauge tidegauge
COPY --from=build /opt/tidegauge /opt/tidegauge
ENV PATH=/opt/tidegauge/bin:$PATH \
    TIDEGAUGE_LISTEN=0.0.0.0:8470 \
    TIDEGAUGE_STATE_DIR=/var/lib/tidegauge/state
USER 10001:10001
WORKDIR /var/lib/tidegauge
VOLUME /var/lib/tidegauge
EXPOSE 8470
HEALTHCHECK --start-period=1m \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8470/healthz', timeout=10)"]
ENTRYPOINT ["tidegauge"]
CMD ["run", "/etc/tidegauge/config.yaml"]
