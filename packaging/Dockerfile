# From the root of the checkout: docker build --file packaging/Dockerfile --tag logmill .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --locked --release && install -s target/release/logmill /logmill

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 logmill && install --directory --owner logmill /var/lib/logmill
COPY --from=build /logmill /usr/local/bin/logmill
USER 10001
WORKDIR /var/lib/logmill
VOLUME /var/lib/logmill
ENV LOGMILL_DATA_DIR=/var/lib/logmill
EXPOSE 9092 9644 9645
ENTRYPOINT ["logmill"]
CMD ["start", "--listen", "0.0.0.0:9092", "--http", "0.0.0.0:9644"]
