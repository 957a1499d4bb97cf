FROM python:3.12-slim-bookworm AS build
# pocketsphinx and python-stretch have no wheels for Linux on ARM, and are compiled there.
RUN apt-get update && apt-get install --yes --no-install-recommends build-essential
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY . .
RUN uv venv /opt/talkover && uv pip install --python /opt/talkover --compile-bytecode --no-cache .

FROM python:3.12-slim-bookworm
COPY --from=build /opt/talkover /opt/talkover
# Named volumes take their owner from these folders.
RUN useradd --create-home --uid 10001 talkover && install --directory --owner talkover /data /cache
ENV PATH=/opt/talkover/bin:$PATH \
    TALKOVER_HOME=/data \
    TALKOVER_CACHE_DIR=/cache/talkover \
    HF_HOME=/cache/huggingface
USER 10001
WORKDIR /data
EXPOSE 8000
CMD ["talkover", "serve", "--host", "0.0.0.0"]
