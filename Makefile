# Programs for the tests, from conda-forge. `oldest` is the oldest Kubernetes and Helm that helmfence supports.
PINS_current := kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 kubernetes-helm=4.2.0 \
	flux=2.8.8 opa=1.17.0 actionlint=1.7.12 shellcheck=0.11.0
PINS_oldest := kubernetes-server=1.30.3 kubernetes-helm=3.19.0
PINS_go := go-nocgo=1.26.3

# Flux 2.10 needs Go 1.27, which the pinned Go fetches. No optimization and less garbage collection save minutes.
GO := GOROOT= GOGC=400 GOTOOLCHAIN=go1.27.3 CGO_ENABLED=0 "$(CURDIR)/.tools/go/bin/go"
GO_FLAGS := -trimpath -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w'

# Of the binary that HELM_CONTROLLER names.
ifdef HELM_CONTROLLER
export HELM_CONTROLLER_VERSION ?= 1.5.5
endif

BENCHES ?= webhook namespaces hook keeper volumes secrets restore status plan preview
FUZZ_SECONDS ?= 600

# CONDA may name the program. GitHub's runners set it to an installation's folder.
CONDA_PROGRAM := $(shell c='$(CONDA)'; { [ ! -d "$$c" ] && command -v "$$c"; } || command -v micromamba || command -v mamba || \
	command -v conda || command -v "$$c/bin/conda")
NO_CONDA := micromamba, mamba or conda is needed: get one from https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html

.PHONY: demo bench soak conformance e2e fuzz test test-current test-oldest lint lint-rust lint-go lint-rest generate check-image check-install \
	tools tools-current tools-oldest tools-go tools-flux

test: test-current test-oldest

test-current: tools
	cargo test --locked

# The tests of the chart's CEL again, on the oldest Kubernetes that it admits.
test-oldest: tools
	HELMFENCE_TEST_KUBERNETES=oldest cargo test --locked --test integration -- guard::selection guard::outage guard::rules volumes::policies

# The tests that use kustomize-controller, on version 1.7. With an older helm-controller, the whole suite.
conformance: tools .tools/kustomize-controller-1.7
	KUSTOMIZE_CONTROLLER=.tools/kustomize-controller-1.7 KUSTOMIZE_CONTROLLER_VERSION=1.7.3 \
		cargo test --locked --test integration -- $(if $(HELM_CONTROLLER),--skip since_2_10,kustomize:: preview::)

# Scenarios on a one-node cluster, with Flux and real databases. It needs root. SCENARIOS picks some by name.
e2e: tools-current tools-flux .tools/cloudnative-pg/operator.yaml
	tests/e2e/run $(SCENARIOS)

demo: tools-current tools-flux
	cargo build --locked --bins --examples
	cargo run --locked --quiet --example demo

bench: tools-current tools-flux
	cargo bench --locked --no-run $(BENCHES:%=--bench %)
	@printf '| Measure | Result | Baseline | Target | Met |\n|---|---|---|---|---|\n'
	@cargo bench --locked --quiet $(BENCHES:%=--bench %)

soak: tools-current tools-flux
	HELMFENCE_TEST_SEQUENCES=200 cargo test --locked --test integration -- --nocapture random_sequences proper_uninstalls
	HELMFENCE_TEST_CHANGES=100 cargo test --locked --test integration -- --nocapture random_changes
	HELMFENCE_TEST_TREES=30 cargo test --locked --test integration -- random_trees
	HELMFENCE_TEST_SCENES=24 cargo test --locked --test integration -- random_namespaces
	HELMFENCE_TEST_ROUTINES=24 cargo test --locked --test integration -- routine_work_tells_nobody
	HELMFENCE_TEST_EVERY_ACCIDENT=1 cargo test --locked --test integration -- volumes::accidents
	cargo bench --locked --bench soak

fuzz: .tools/cargo-fuzz
	PATH="$(CURDIR)/.tools/cargo-fuzz/bin:$$PATH" scripts/fuzz $(FUZZ_SECONDS)

.tools/cargo-fuzz:
	cargo install --locked --debug --root $@ cargo-fuzz

lint: lint-rust lint-go lint-rest

lint-rust:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings

lint-rest: tools-current
	.tools/current/bin/helm lint --strict --quiet manifests/helmfence
	.tools/current/bin/shellcheck .ci/run scripts/* tests/e2e/run tests/e2e/*.sh
	.tools/current/bin/actionlint -shellcheck .tools/current/bin/shellcheck .github/workflows/*.yaml

# After the build, whose packages it shares.
lint-go: tools-flux
	! .tools/go/bin/gofmt -d tests/tools/flux | grep .
	$(GO) -C tests/tools/flux vet $(GO_FLAGS) ./provisioner

# Rewrites docs/cli.md, the chart's _cel-rules.tpl and manifests/install.yaml.
generate: tools-current
	HELMFENCE_REWRITE=1 cargo test --locked --test integration install::generated

# These two compile everything again, which is why `make test` leaves them out.
check-image check-install:
	scripts/$@

tools: tools-current tools-oldest tools-flux .tools/promtool

# Flux's four controllers with their CRDs, and a provisioner. A CI cache keeps contents, and not times.
GO_SOURCES := tests/tools/flux/go.mod tests/tools/flux/provisioner/main.go
tools-flux: tools-go
	@cat $(GO_SOURCES) | cmp -s - .tools/flux/sources || { \
		echo "Building Flux's controllers into .tools/flux" && \
		$(GO) -C tests/tools/flux build $(GO_FLAGS) -o "$(CURDIR)/.tools/flux/" tool ./provisioner && \
		folders=$$($(GO) -C tests/tools/flux list -f '{{.Dir}}' tool) && \
		for folder in $$folders; do cat "$$folder"/config/crd/bases/*.yaml || exit; done > .tools/flux/crds.yaml && \
		cat $(GO_SOURCES) > .tools/flux/sources; }

.tools/kustomize-controller-1.7: tests/tools/kustomize-controller-1.7/go.mod | tools-go
	$(GO) -C $(<D) build $(GO_FLAGS) -o "$(CURDIR)/$@" github.com/fluxcd/kustomize-controller
	@touch $@

.tools/cloudnative-pg/operator.yaml: tests/tools/cloudnative-pg/go.mod | tools-go
	$(GO) -C $(<D) build $(GO_FLAGS) -o "$(CURDIR)/$(@D)/" tool
	release=$$($(GO) -C $(<D) list -m -f '{{.Dir}}/releases/cnpg-{{slice .Version 1}}.yaml' github.com/cloudnative-pg/cloudnative-pg) && \
		install -m 644 "$$release" $@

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
