# Build from the repository root: docker build -f deploy/Dockerfile -t judder:local .

# The build stage includes a C compiler, for dependencies that have no wheel for the platform.
FROM python:3.14-bookworm AS build
COPY . /source
RUN python -m venv /opt/judder \
    && /opt/judder/bin/pip install --no-cache-dir -c /source/constraints.txt '/source[opcua]'

FROM python:3.14-slim-bookworm
RUN useradd --create-home --uid 10001 judder
COPY --from=build /opt/judder /opt/judder
ENV PATH=/opt/judder/bin:$PATH NUMBA_CACHE_DIR=/home/judder/kernels PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/judder
# A volume mounted at one of these paths inherits the directory's owner and mode.
RUN mkdir -m 700 users spool
# Records that wait for Kafka must outlast the container.
ENV JUDDER_SPOOL_DIR=/home/judder/spool
VOLUME /home/judder/spool

# Cache the compiled numba kernels in the image, so that a new worker starts without compiling.
# The cache is specific to the build host's CPU model; on another model, numba recompiles at startup.
COPY deploy/compile_kernels.py ./
RUN python compile_kernels.py

ENTRYPOINT ["judder"]
CMD ["--help"]
