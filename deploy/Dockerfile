FROM python:3.12.11-slim-bookworm

COPY requirements/runtime.txt /src/
RUN pip install --no-cache-dir --no-deps --require-hashes --requirement /src/runtime.txt

COPY pyproject.toml README.md /src/
COPY exporter /src/exporter
RUN pip install --no-cache-dir --no-deps /src

USER 65534:65534
EXPOSE 19473
ENTRYPOINT ["gpuwhy"]
CMD ["serve"]
