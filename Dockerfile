# The last stage runs no command, so any platform can be built without emulation.
# Only BuildKit sets BUILDPLATFORM and the TARGET arguments. Without it, the image is for this machine.
FROM --platform=${BUILDPLATFORM:-linux} golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY hack/build hack/
COPY cmd cmd
COPY internal internal
ARG TARGETOS TARGETARCH VERSION
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH hack/build /out $VERSION && ln -s progressive-helm /out/progressive-helm-post

# GitLab and others need a shell in the image. There is no USER: GitHub's runner needs root.
FROM alpine:3.22
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /usr/local/bin/
# Caches stay out of the home folder, which may be read-only, or shared with later steps.
ENV PROGRESSIVE_HELM_CONTAINER=true HELM_CACHE_HOME=/tmp/.cache/helm KUBECACHEDIR=/tmp/.cache/kube
VOLUME /tmp
# Not through a shell, which would drop the variables with a hyphen in their name.
ENTRYPOINT ["/usr/local/bin/progressive-helm"]
