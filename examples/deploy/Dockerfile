# The build context is the release archive, which holds this file:
#
#   ./bazelw build //:dist
#   docker build -t penstock -f share/penstock/examples/Dockerfile - <bazel-bin/penstock.tar.gz

FROM debian:12-slim

# The certificates are for rediss:// stores.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 65532 --no-create-home --shell /usr/sbin/nologin penstock \
    && install -d -o penstock -m 700 /var/lib/penstock

COPY . /usr/local/

# Mount your rule files in /etc/penstock.
ENV PENSTOCK_CONFIG=/etc/penstock \
    PENSTOCK_STATE_DIR=/var/lib/penstock \
    PENSTOCK_GRPC=0.0.0.0:8081 \
    PENSTOCK_HTTP=0.0.0.0:8080

USER 65532
VOLUME /var/lib/penstock
EXPOSE 8080 8081
ENTRYPOINT ["penstock"]
CMD ["serve"]
