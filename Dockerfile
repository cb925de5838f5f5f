# Builds for the platform that it runs on, or that --platform names: linux/amd64 or linux/arm64.
FROM rust:1.95-bookworm AS build
ARG TARGETARCH
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/src/target,id=helmfence-${TARGETARCH} \
    scripts/static-binary /out/${TARGETARCH}

# For a binary that is built already, pass --build-context build=DIR, with DIR/out/ARCH/helmfence.
FROM scratch
ARG TARGETARCH
LABEL org.opencontainers.image.title=helmfence \
      org.opencontainers.image.description="Keeps Flux from uninstalling or orphaning a release by accident" \
      org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /out/${TARGETARCH}/helmfence /helmfence
USER 65532:65532
EXPOSE 9443 8080
ENTRYPOINT ["/helmfence"]
