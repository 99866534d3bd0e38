# An image that stands in for apache/kafka. See docs/drop-in.md.

FROM --platform=$BUILDPLATFORM golang:1.26-alpine AS build
RUN apk add --no-cache bash git
WORKDIR /source
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH TARGETVARIANT
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH GOARM=${TARGETVARIANT#v} \
      go build -trimpath -ldflags='-s -w' -o /minnow ./cmd/minnow \
 && deploy/licenses >/THIRD_PARTY_LICENSES

FROM alpine:3.22
# Testcontainers starts the broker from a bash script.
RUN apk add --no-cache bash && adduser -D -H -u 1000 -G root minnow
COPY --from=build /minnow /usr/local/bin/minnow
COPY --from=build /source/LICENSE /THIRD_PARTY_LICENSES /usr/share/doc/minnow/
RUN --mount=source=deploy/image,target=/tmp/image /tmp/image/install /

# The group is root so that any user id can write, as OpenShift and Bitnami's volumes need.
USER 1000:0
WORKDIR /var/lib/kafka
VOLUME /var/lib/kafka/data
EXPOSE 9092 8092
ENTRYPOINT ["/usr/local/bin/entrypoint"]
CMD ["/etc/kafka/docker/run"]
