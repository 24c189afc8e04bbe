# Targets: watcher, classifier, emitter, api, and crashfeed (the command line, with run and demo). Needs BuildKit.
#
#   docker build -f deploy/Dockerfile --target watcher .
#   make linux-binaries && docker build -f deploy/Dockerfile --target watcher --build-arg BINARIES=prebuilt .
#
# Nothing runs on the target platform, so --platform linux/amd64,linux/arm64 needs no emulator.

ARG BINARIES=source
ARG GO_IMAGE=golang:1.26-alpine
ARG CERTIFICATES_IMAGE=alpine:3.22

FROM --platform=$BUILDPLATFORM ${GO_IMAGE} AS compile
WORKDIR /src
COPY go.mod go.sum ./
COPY pkg pkg
COPY services services
ARG TARGETARCH
ARG VERSION
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -o /out/ \
    -ldflags "-s -w -X github.com/crashfeed/crashfeed/services/internal/service.version=$VERSION" ./services/cmd/...

FROM scratch AS source
COPY --from=compile /out/ /

FROM scratch AS prebuilt
ARG TARGETARCH
COPY dist/linux_${TARGETARCH}/ /

FROM ${BINARIES} AS binaries

FROM --platform=$BUILDPLATFORM ${CERTIFICATES_IMAGE} AS files
RUN mkdir -p /writable && mkdir -m 1777 /writable/tmp /writable/data

FROM scratch AS base
LABEL org.opencontainers.image.source=https://github.com/crashfeed/crashfeed
COPY --from=files /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# A number, so that Kubernetes can tell that it is not root. Any other will do.
USER 65532:65532
ENV CRASHFEED_LISTEN=:8080
EXPOSE 8080

FROM base AS watcher
COPY --from=binaries /crashfeed-watcher /usr/local/bin/
HEALTHCHECK --interval=10s --timeout=15s --start-period=1m CMD ["crashfeed-watcher", "healthcheck"]
ENTRYPOINT ["crashfeed-watcher"]

FROM base AS classifier
COPY --from=binaries /crashfeed-classifier /usr/local/bin/
HEALTHCHECK --interval=10s --timeout=15s --start-period=1m CMD ["crashfeed-classifier", "healthcheck"]
ENTRYPOINT ["crashfeed-classifier"]

FROM base AS emitter
COPY --from=binaries /crashfeed-emitter /usr/local/bin/
HEALTHCHECK --interval=10s --timeout=15s --start-period=1m CMD ["crashfeed-emitter", "healthcheck"]
ENTRYPOINT ["crashfeed-emitter"]

FROM base AS api
COPY --from=binaries /crashfeed-api /usr/local/bin/
HEALTHCHECK --interval=10s --timeout=15s --start-period=1m CMD ["crashfeed-api", "healthcheck"]
ENTRYPOINT ["crashfeed-api"]

# Under a read-only root, run needs a volume on /data and demo a tmpfs on /tmp.
FROM base AS crashfeed
COPY --from=files /writable/ /
COPY --from=binaries /crashfeed /usr/local/bin/
ENV CRASHFEED_DATA_DIR=/data
ENTRYPOINT ["crashfeed"]
