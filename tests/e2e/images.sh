# shellcheck shell=bash
# Builds the binaries and packs them as images, with no base image and no daemon.

declare work

# build_images OLD_COMMIT TARGET_DIRECTORY: fills $work/old, $work/new and $work/images.
build_images() {
  local program old_source=$2/e2e/$1
  mkdir -p "$old_source" "$work"/{old,new,images}
  git archive "$1" | tar -x -C "$old_source"
  ln -s "$old_source/manifests/helmfence" "$work/old/chart"
  ln -s "$PWD/manifests/helmfence" "$work/new/chart"

  # Cargo could take one checkout's files for the other's. A profile setting keeps them apart.
  build_binary "$old_source" "$2" "$work/old" --config profile.dev.package.helmfence.codegen-units=16
  build_binary "$PWD" "$2" "$work/new"

  pack_image "$work/old/helmfence" old
  pack_image "$work/new/helmfence" new
  for program in pause notes; do
    cc -static -Wall -Werror -o "$work/$program" "tests/e2e/$program.c"
    pack_image "$work/$program" latest
  done
}

# build_binary SOURCE TARGET_DIRECTORY DESTINATION [CARGO_FLAG...]
# Unoptimized, which saves many minutes. `make check-image` covers the release build.
build_binary() {
  cargo rustc --locked --manifest-path "$1/Cargo.toml" --target-dir "$2" --bin helmfence "${@:4}" \
    -- -C target-feature=+crt-static -C strip=symbols
  cp "$2/debug/helmfence" "$3/"
}

# pack_image PROGRAM TAG: the image localhost/PROGRAM:TAG, with the Dockerfile's user and layout.
pack_image() {
  local name=${1##*/} parts digest
  parts=$(mktemp -d -p "$work")
  tar -c -f "$parts/layer.tar" --mode=755 -C "${1%/*}" "$name"
  digest=$(sha256sum < "$parts/layer.tar")
  jq -n --arg program "/$name" --arg layer "sha256:${digest%% *}" --arg machine "$(uname -m)" '{
    os: "linux",
    architecture: ({x86_64: "amd64", aarch64: "arm64"}[$machine] // $machine),
    config: {User: "65532:65532", Entrypoint: [$program]},
    rootfs: {type: "layers", diff_ids: [$layer]}
  }' > "$parts/config.json"
  jq -n --arg image "localhost/$name:$2" \
    '[{Config: "config.json", RepoTags: [$image], Layers: ["layer.tar"]}]' > "$parts/manifest.json"
  tar -c -f "$work/images/$name-$2.tar" -C "$parts" manifest.json config.json layer.tar
  rm -r "$parts"
}
