# Programs for the tests, from conda-forge. `oldest` is the oldest Kubernetes and Helm that helmfence supports.
PINS_current := kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 kubernetes-helm=4.2.0 \
	flux=2.8.8 opa=1.17.0 actionlint=1.7.12 shellcheck=0.11.0
PINS_oldest := kubernetes-server=1.30.3 kubernetes-helm=3.19.0

CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
NO_CONDA := micromamba, mamba or conda is needed: get one from https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html

.PHONY: test tools tools-current tools-oldest

test: tools
	cargo test --locked

tools: tools-current tools-oldest

# The pins are recorded last, so that an interrupted install is done again.
tools-current tools-oldest: tools-%:
	@[ "$$(cat .tools/$*/pins 2>/dev/null)" = "$(PINS_$*)" ] || { \
		{ [ -n "$(CONDA)" ] || { echo "$(NO_CONDA)" >&2; exit 1; }; } && \
		echo "Installing into .tools/$*: $(PINS_$*)" && \
		rm -rf .tools/$* && \
		"$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/.tools/$*" --override-channels -c conda-forge $(PINS_$*) && \
		echo "$(PINS_$*)" > .tools/$*/pins; }
