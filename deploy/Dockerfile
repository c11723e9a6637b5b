# UNTESTED: no Docker engine has built this file.
# From the repository's root: docker build -f deploy/Dockerfile -t remit .
FROM python:3.11-slim
WORKDIR /build
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN pip install --no-cache-dir --constraint constraints.txt '.[cluster,otel]' \
    && useradd --system remit && install -d -o remit /data

USER remit
WORKDIR /data
ENV REMIT_HOME=/data
VOLUME /data
EXPOSE 8700
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8700/readyz')"]
ENTRYPOINT ["remit", "hub", "--host", "0.0.0.0"]
