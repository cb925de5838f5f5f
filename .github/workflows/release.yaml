# Signs and publishes the image, the chart and the binaries for a tag such as v1.2.3.
#
# Repository variables: REGISTRY (a host), REGISTRY_PATH (lower case; it gets helmfence and
# charts/helmfence) and REGISTRY_USER. Secret: REGISTRY_PASSWORD. Without the last two, it logs in
# as the workflow itself.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  preflight:
    runs-on: ubuntu-24.04
    env:
      REGISTRY: ${{ vars.REGISTRY }}
      REGISTRY_PATH: ${{ vars.REGISTRY_PATH }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: The tag is the crate's and the chart's version
        run: |
          : "${REGISTRY:?set this repository variable}" "${REGISTRY_PATH:?set this repository variable}"
          grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep -Fx "version: ${GITHUB_REF_NAME#v}" manifests/helmfence/Chart.yaml
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: make check-install

  binaries:
    needs: preflight
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, platform: linux-amd64 }
          - { runner: ubuntu-24.04-arm, platform: linux-arm64 }
          - { runner: macos-15, platform: darwin-arm64 }
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - if: runner.os == 'Linux'
        run: scripts/static-binary archive
      - if: runner.os != 'Linux'
        run: cargo build --locked --release && mkdir archive && cp target/release/helmfence archive/
      - run: scripts/release-archive archive "$PLATFORM"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: helmfence-${{ matrix.platform }}
          path: helmfence-*.tar.gz

  publish:
    needs: [ci, binaries]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
      # For cosign's certificate and the provenance.
      id-token: write
      attestations: write
    env:
      ROOT: ${{ vars.REGISTRY }}/${{ vars.REGISTRY_PATH }}
    defaults:
      run:
        shell: bash -el -o pipefail {0}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: helmfence-*
          path: dist
          merge-multiple: true
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          environment-name: release
          create-args: kubernetes-helm=4.2.0 cosign=3.0.4 syft=1.44.0
      - uses: docker/setup-buildx-action@37fe631027851001ddb9b187196cc803df7f5f0e # v4.3.0
      - name: Log in to the registry
        env:
          REGISTRY: ${{ vars.REGISTRY }}
          NAME: ${{ vars.REGISTRY_USER || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: docker login "$REGISTRY" --username "$NAME" --password-stdin <<<"$PASSWORD"
      - run: scripts/release-files dist "$ROOT/helmfence" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - id: image
        name: Push and sign the image
        run: |
          for architecture in amd64 arm64; do
            mkdir -p "build/out/$architecture"
            tar -xzf "dist/helmfence-linux-$architecture.tar.gz" -C "build/out/$architecture" helmfence
          done
          docker buildx build --platform linux/amd64,linux/arm64 --build-context build=build \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --metadata-file image.json --tag "$ROOT/helmfence:${GITHUB_REF_NAME#v}" --push .
          digest=$(jq -er '."containerimage.digest"' image.json)
          echo "digest=$digest" >>"$GITHUB_OUTPUT"
          cosign sign --yes "$ROOT/helmfence@$digest"
          cosign attest --yes --type spdxjson --predicate dist/helmfence.spdx.json "$ROOT/helmfence@$digest"
      - name: Push and sign the chart
        run: |
          helm push dist/helmfence-*.tgz "oci://$ROOT/charts" 2>&1 | tee pushed
          cosign sign --yes "$ROOT/charts/helmfence@$(grep -om 1 'sha256:[0-9a-f]*' pushed)"
      - uses: actions/attest-build-provenance@a2bbfa25375fe432b6a289bc6b6cd05ecd0c4c32 # v4.1.0
        with:
          subject-name: ${{ env.ROOT }}/helmfence
          subject-digest: ${{ steps.image.outputs.digest }}
          push-to-registry: true
          create-storage-record: false
      - id: provenance
        uses: actions/attest-build-provenance@a2bbfa25375fe432b6a289bc6b6cd05ecd0c4c32 # v4.1.0
        with:
          subject-checksums: dist/SHA256SUMS
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
          PROVENANCE: ${{ steps.provenance.outputs.bundle-path }}
        run: |
          cp "$PROVENANCE" dist/provenance.sigstore.json
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md dist/*
