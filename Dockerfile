FROM python:3.12-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml requirements.txt README.md ./
COPY solver solver
COPY encoders encoders
COPY service service
COPY clients clients
# At the versions that the tests ran. Only Triton can read TTGIR in its custom form.
RUN python -m venv /opt/tilesat \
    && /opt/tilesat/bin/pip install --no-cache-dir --compile -c requirements.txt \
        ".[cluster,triton]"

FROM python:3.12-slim-bookworm
COPY --from=build /opt/tilesat /opt/tilesat
# The base image ships its standard library without bytecode.
RUN python -m compileall -q -x "/(test|tests|lib2to3)/" /usr/local/lib/python3.12 \
    && useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin tilesat \
    && install -d -m 700 -o tilesat /data
ENV PATH="/opt/tilesat/bin:$PATH" TILESAT_DATA_DIR=/data
USER 10001
VOLUME /data
EXPOSE 8471
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as web; web.build_opener(web.ProxyHandler({})).open('http://127.0.0.1:8471/readyz')"]
ENTRYPOINT ["tilesat"]
CMD ["serve", "--host", "0.0.0.0"]
