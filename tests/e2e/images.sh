# shellcheck shell=bash
# Builds the binaries and packs them as images, with no base image and no daemon.

declare work

postgres=/usr/lib/postgresql/15

# build_images TARGET_DIRECTORY: fills $work/new and $work/images.
build_images() {
  local program
  mkdir -p "$work"/{new,images}
  build_binary "$PWD" "$1" "$work/new"
  pack_program "$work/new/helmfence" new
  for program in pause notes; do
    cc -static -Wall -Werror -o "$work/$program" "tests/e2e/$program.c"
    pack_program "$work/$program" latest
  done
  for program in source-controller kustomize-controller helm-controller notification-controller; do
    pack_program ".tools/flux/$program" latest
  done
  pack_operator
  pack_postgres
}

# build_release COMMIT TARGET_DIRECTORY: the image localhost/helmfence:COMMIT, and $work/COMMIT with its binary and manifests.
build_release() {
  local package settings=() source=$2/e2e/$1
  mkdir -p "$source" "$work/$1"
  git archive "$1" | tar -x -C "$source"
  ln -s "$source/manifests" "$work/$1/manifests"
  # Cargo could take one checkout's files for another's. A profile setting keeps them apart.
  for package in helmfence helmfence-core helmfence-cluster; do
    settings+=(--config "profile.dev.package.$package.codegen-units=$((16#${1:0:2}))")
  done
  build_binary "$source" "$2" "$work/$1" "${settings[@]}"
  pack_program "$work/$1/helmfence" "$1"
}

# build_binary SOURCE TARGET_DIRECTORY DESTINATION [CARGO_FLAG...]
# Unoptimized, which saves many minutes. `make check-image` covers the release build.
build_binary() {
  cargo rustc --locked --manifest-path "$1/Cargo.toml" --target-dir "$2" --bin helmfence "${@:4}" \
    -- -C target-feature=+crt-static -C strip=symbols
  cp "$2/debug/helmfence" "$3/"
}

# pack_program PROGRAM TAG: the image localhost/PROGRAM:TAG, with the Dockerfile's user and layout.
pack_program() {
  local name=${1##*/}
  pack_image "$name:$2" "/$name" -C "${1%/*}" "$name"
}

# CloudNativePG copies its own program into each instance, from the second path.
pack_operator() {
  local root=$work/operator
  install -D .tools/cloudnative-pg/manager "$root/manager"
  mkdir "$root/operator"
  ln "$root/manager" "$root/operator/manager_$(architecture)"
  pack_image cloudnative-pg:latest /manager -C "$root" .
  rm -r "$root"
}

# This machine's PostgreSQL, with a shell. CloudNativePG reads the version from the tag, and runs it as user 26.
pack_postgres() {
  local root=$work/postgres programs
  programs=("$postgres"/bin/* "$postgres"/lib/{plpgsql,dict_snowball,libpqwalreceiver}.so /bin/{sh,cat,cmp,cp,mkdir})
  mkdir -p "$root"/{etc,tmp}
  { printf '%s\n' "${programs[@]}" /usr/share/{postgresql/15,zoneinfo/Etc,zoneinfo/UTC}; ldd "${programs[@]}" | grep -o '/[^ :]*'; } |
    sort -u | xargs cp --recursive --dereference --parents --target-directory "$root"
  echo postgres:x:26:26::/var/lib/postgresql:/bin/sh > "$root/etc/passwd"
  pack_image postgres:15 /bin/sh -C "$root" .
  rm -r "$root"
}

architecture() { uname -m | sed -e s/x86_64/amd64/ -e s/aarch64/arm64/; }

# pack_image NAME:TAG ENTRYPOINT TAR_ARGUMENT...
pack_image() {
  local parts digest
  parts=$(mktemp -d -p "$work")
  tar -c -f "$parts/layer.tar" --mode=755 "${@:3}"
  digest=$(sha256sum < "$parts/layer.tar")
  jq -n --arg program "$2" --arg layer "sha256:${digest%% *}" --arg machine "$(architecture)" --arg path "$postgres/bin:/bin" '{
    os: "linux",
    architecture: $machine,
    config: {User: "65532:65532", Entrypoint: [$program], Env: ["PATH=\($path)"]},
    rootfs: {type: "layers", diff_ids: [$layer]}
  }' > "$parts/config.json"
  jq -n --arg image "localhost/$1" '[{Config: "config.json", RepoTags: [$image], Layers: ["layer.tar"]}]' > "$parts/manifest.json"
  tar -c -f "$work/images/${1/:/-}.tar" -C "$parts" manifest.json config.json layer.tar
  rm -r "$parts"
}
