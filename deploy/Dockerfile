# docker build -f deploy/Dockerfile --target cpu -t xbertd:0.1.0 .
# docker build -f deploy/Dockerfile --target cuda -t xbertd:0.1.0-cuda .

FROM python:3.11-slim-bookworm AS build-cpu
WORKDIR /source
COPY . .
RUN python -m venv /opt/xbertd && /opt/xbertd/bin/pip install --no-cache-dir .

# torch's wheels bring the CUDA libraries. The host supplies only the driver.
FROM build-cpu AS build-cuda
RUN /opt/xbertd/bin/pip install --no-cache-dir ".[cuda]"

FROM python:3.11-slim-bookworm AS runtime
RUN useradd --uid 10001 --no-log-init --create-home xbertd && install -d -o xbertd /models
ENV PATH=/opt/xbertd/bin:$PATH
USER 10001
EXPOSE 9464
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/livez')"]
ENTRYPOINT ["xbertd"]
CMD ["worker"]

FROM runtime AS cuda
COPY --from=build-cuda /opt/xbertd /opt/xbertd
ENV XBERTD_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM runtime AS cpu
COPY --from=build-cpu /opt/xbertd /opt/xbertd
