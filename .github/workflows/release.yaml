# Publishes the image, the chart and the binaries for a tag such as v1.2.3.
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
      - uses: actions/checkout@v4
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
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - if: runner.os == 'Linux'
        run: scripts/static-binary archive
      - if: runner.os != 'Linux'
        run: cargo build --locked --release && mkdir archive && cp target/release/helmfence archive/
      - run: |
          archive/helmfence --version
          ln -s helmfence archive/kubectl-helmfence
          tar -czf "helmfence-$PLATFORM.tar.gz" LICENSE -C archive helmfence kubectl-helmfence
      - uses: actions/upload-artifact@v4
        with:
          name: helmfence-${{ matrix.platform }}
          path: helmfence-*.tar.gz

  publish:
    needs: [ci, binaries]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      ROOT: ${{ vars.REGISTRY }}/${{ vars.REGISTRY_PATH }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          pattern: helmfence-*
          path: dist
          merge-multiple: true
      - uses: azure/setup-helm@v4
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ vars.REGISTRY_USER || github.actor }}
          password: ${{ secrets.REGISTRY_PASSWORD || github.token }}
      - name: Push the image
        run: |
          for architecture in amd64 arm64; do
            mkdir -p "build/out/$architecture"
            tar -xzf "dist/helmfence-linux-$architecture.tar.gz" -C "build/out/$architecture" helmfence
          done
          docker buildx build --platform linux/amd64,linux/arm64 --build-context build=build \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --tag "$ROOT/helmfence:${GITHUB_REF_NAME#v}" --push .
      - name: Push the chart, which names that image
        run: |
          sed -i "s|^  repository: helmfence$|  repository: $ROOT/helmfence|" manifests/helmfence/values.yaml
          sed "s|image: \"helmfence:|image: \"$ROOT/helmfence:|" manifests/install.yaml > dist/install.yaml
          grep -F "$ROOT/helmfence" manifests/helmfence/values.yaml
          grep -F "$ROOT/helmfence" dist/install.yaml
          helm package manifests/helmfence --destination dist
          helm push dist/helmfence-*.tgz "oci://$ROOT/charts"
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd dist && sha256sum -- * > ../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* SHA256SUMS
