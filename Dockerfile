# docker build -t llap:0.1.0 .
# docs/deploy.md says how to run it.

FROM rust:1.95-bookworm AS build
WORKDIR /llap
COPY Cargo.toml Cargo.lock ./
COPY crates crates
COPY patches patches
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/llap/target \
    cargo build --release --locked --package llap && strip -o /usr/local/bin/llap target/release/llap

FROM debian:bookworm-slim
# Further Debian packages, such as those that users' functions need.
ARG PACKAGES=""
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tzdata $PACKAGES \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/llap --create-home llap
COPY --from=build /usr/local/bin/llap /usr/local/bin/llap
# By number, so that Kubernetes can tell that it is not root.
USER 10001
ENV LLAP_DATA_DIR=/var/lib/llap/data
WORKDIR /var/lib/llap
VOLUME /var/lib/llap
# HiveServer2, tasks, and the web console.
EXPOSE 10000 15001 15002
ENTRYPOINT ["llap"]
CMD ["serve"]
