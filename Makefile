# Programs for the tests, from conda-forge. `oldest` is the oldest Kubernetes and Helm that helmfence supports.
PINS_current := kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 kubernetes-helm=4.2.0 \
	flux=2.8.8 opa=1.17.0 actionlint=1.7.12 shellcheck=0.11.0
PINS_oldest := kubernetes-server=1.30.3 kubernetes-helm=3.19.0
PINS_go := go-nocgo=1.26.3

BENCHES ?= webhook hook keeper status plan preview
FUZZ_SECONDS ?= 600

# CONDA may name the program. GitHub's runners set it to an installation's folder.
CONDA_PROGRAM := $(shell c='$(CONDA)'; { [ ! -d "$$c" ] && command -v "$$c"; } || command -v micromamba || command -v mamba || \
	command -v conda || command -v "$$c/bin/conda")
NO_CONDA := micromamba, mamba or conda is needed: get one from https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html

.PHONY: demo bench soak conformance e2e fuzz test test-current test-oldest lint generate check-image check-install \
	tools tools-current tools-oldest tools-go

test: test-current test-oldest

test-current: tools
	cargo test --locked

# The guard's tests again, on the oldest Kubernetes that the chart admits.
test-oldest: tools
	HELMFENCE_TEST_KUBERNETES=oldest cargo test --locked --test guard

# Every test against the real helm-controller, and those that use kustomize-controller on its older version too.
conformance:
	@[ -x "$(HELM_CONTROLLER)" ] || { echo "set HELM_CONTROLLER to the path of a helm-controller binary" >&2; exit 1; }
	$(MAKE) test-current .tools/kustomize-controller-1.7
	KUSTOMIZE_CONTROLLER=.tools/kustomize-controller-1.7 cargo test --locked kustomize

# The chart on a one-node cluster, from an old version's install to its removal. It needs root.
e2e: tools-current
	tests/e2e/run

demo: tools-current .tools/kustomize-controller-1.9
	cargo build --locked --bins --examples
	cargo run --locked --quiet --example demo

bench: tools-current
	cargo bench --locked --no-run $(BENCHES:%=--bench %)
	@printf '| Measure | Result | Baseline | Target | Met |\n|---|---|---|---|---|\n'
	@cargo bench --locked --quiet $(BENCHES:%=--bench %)

soak: tools-current .tools/kustomize-controller-1.9
	HELMFENCE_TEST_SEQUENCES=200 cargo test --locked --test flux -- --nocapture random_sequences proper_uninstalls
	HELMFENCE_TEST_CHANGES=100 cargo test --locked --test preview -- --nocapture random_changes
	cargo bench --locked --bench soak

fuzz: .tools/cargo-fuzz
	PATH="$(CURDIR)/.tools/cargo-fuzz/bin:$$PATH" scripts/fuzz $(FUZZ_SECONDS)

.tools/cargo-fuzz:
	cargo install --locked --debug --root $@ cargo-fuzz

lint: tools-current
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	.tools/current/bin/helm lint --strict --quiet manifests/helmfence
	.tools/current/bin/shellcheck .ci/run scripts/* tests/e2e/run tests/e2e/*.sh
	.tools/current/bin/actionlint -shellcheck .tools/current/bin/shellcheck .github/workflows/*.yaml

# Rewrites docs/cli.md, the chart's _cel-rules.tpl and manifests/install.yaml.
generate: tools-current
	HELMFENCE_REWRITE=1 cargo test --locked --test install generated

# These two compile everything again, which is why `make test` leaves them out.
check-image check-install:
	scripts/$@

tools: tools-current tools-oldest .tools/promtool .tools/kustomize-controller-1.9

# Unoptimized, which shortens the build by minutes.
.tools/kustomize-controller-%: tests/tools/kustomize-controller-%/go.mod | tools-go
	GOROOT= "$(CURDIR)/.tools/go/bin/go" -C $(<D) build -trimpath -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' \
		-o "$(CURDIR)/$@" github.com/fluxcd/kustomize-controller
	@touch $@

.tools/promtool:
	scripts/get-promtool $@

# The pins are recorded last, so that an interrupted install is done again.
tools-current tools-oldest tools-go: tools-%:
	@[ "$$(cat .tools/$*/pins 2>/dev/null)" = "$(PINS_$*)" ] || { \
		{ [ -n "$(CONDA_PROGRAM)" ] || { echo "$(NO_CONDA)" >&2; exit 1; }; } && \
		echo "Installing into .tools/$*: $(PINS_$*)" && \
		rm -rf .tools/$* && \
		"$(CONDA_PROGRAM)" create --yes --quiet --prefix "$(CURDIR)/.tools/$*" --override-channels -c conda-forge $(PINS_$*) && \
		echo "$(PINS_$*)" > .tools/$*/pins; }
