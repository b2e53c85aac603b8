PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE := pyproject.toml setup.py $(shell find bpf tracer -name '*.[ch]')

.PHONY: help demo live test lint test-quick lab-packages cluster cluster-shell cluster-break cluster-down test-cluster krew pcaps screenshots fuzz test-kernels test-image clean

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-15s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: $(VENV)/.installed ## Open a recorded incident; needs no root
	$(BIN)/dialtrace demo $(ARGS)

live: $(VENV)/.installed ## Trace this machine; run with sudo
	$(BIN)/dialtrace live $(ARGS)

test: $(VENV)/.developer lab-packages ## Run the tests; as root, the live ones too
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

test-quick: $(VENV)/.developer ## Run the tests that need no root, less the longest sweeps
	$(BIN)/pytest -n 2 --dist loadfile -m 'not live and not sweep' $(ARGS)

lint: $(VENV)/.developer ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

fuzz: $(VENV)/.developer ## Fuzz the capture decoder under ASan and UBSan; ARGS=seconds
	$(BIN)/python -m tests.fuzz.run $(ARGS)

pcaps: $(VENV)/.developer lab-packages ## Record pcaps/ again in the lab; run with sudo
	$(BIN)/python -m tests.lab.record $(ARGS)

screenshots: $(VENV)/.developer ## Draw docs/img/ again from the real program
	$(BIN)/python -m docs.screenshots

test-kernels: $(VENV)/.developer ## Run the probes' tests on Debian's kernels under QEMU; run with sudo
	@tests/lab/install-packages qemu-system-arm qemu-system-x86
	$(BIN)/python -m tests.kernels.run $(ARGS)

test-image: $(VENV)/.developer lab-packages ## Build the images and trace the lab from them; run with sudo
	$(BIN)/pytest --timeout=1800 tests/deploy/built_image.py $(ARGS)

cluster: $(VENV)/.developer lab-packages ## Start a real Kubernetes cluster in namespaces; run with sudo
	@$(BIN)/python -m tests.testbed up

cluster-shell: ## Open a shell whose kubectl reaches that cluster, or one on NODE=master-0
	@$(BIN)/python -m tests.testbed shell $(NODE)

cluster-break: ## Break that cluster with FAULT=NAME and find it in the TUI; lists the names
	@$(BIN)/python -m tests.testbed break $(FAULT)

cluster-down: ## Remove that cluster
	@$(BIN)/python -m tests.testbed down

test-cluster: $(VENV)/.developer lab-packages ## Prove the product on the real cluster; run with sudo
	$(BIN)/pytest --timeout=1200 tests/testbed/suite $(ARGS)

krew: $(VENV)/.developer ## Pack the kubectl plugin for krew, to be served from URL=https://...
	$(if $(URL),,$(error give the address of the folder that will hold the archive, as URL=https://...))
	rm -rf dist/krew
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist/krew .
	$(BIN)/python deploy/krew/pack.py dist/krew/*.whl '$(URL)'

lab-packages:
	@tests/lab/install-packages

clean: ## Remove all that the other targets made, apart from a running cluster
	rm -rf $(VENV) .tools build dist tracer/*.egg-info
	find tracer \( -name '*.so' -o -name '*.o' \) -delete

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(NATIVE) | $(BIN)/python
	@echo 'Fetching packages and building the probes; this takes about a minute, once.'
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@$(BIN)/python -m compileall -q tracer tui
	@touch $@

$(VENV)/.developer: $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@$(BIN)/python -m compileall -q tracer tui
	@touch $@ $(VENV)/.installed
