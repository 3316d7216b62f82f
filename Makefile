PYTHON ?= python3
BIN := .venv/bin
# npm's own `forge` wrapper exits 0 when a test fails, so the native binary is called.
FORGE := node_modules/@foundry-rs/forge-*/bin/forge
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
FASHION := usr/share/datasets/fashion-mnist

.PHONY: devnet test lint lint-python lint-solidity slither forge contracts tools soak benchmark attacks methods

devnet: .venv/installed
	$(BIN)/fedledger devnet

test:
	$(MAKE) -j2 --output-sync lint forge tools
	$(BIN)/pytest -n 2 --dist worksteal

lint: lint-python lint-solidity slither

lint-python: .venv/installed-dev contracts/node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m node.chain.compile --check

lint-solidity: contracts/node_modules/.package-lock.json
	cd contracts && $(FORGE) fmt --check && $(FORGE) lint --deny warnings src

# After lint-solidity, with which it would share forge's cache.
forge: lint-solidity
	cd contracts && $(FORGE) test

slither: contracts/node_modules/.package-lock.json .tools/slither/bin/slither
	cd contracts && PATH=$$(dirname $$PWD/$(FORGE)):$$PATH FOUNDRY_OUT=../.tools/slither/out \
		FOUNDRY_CACHE_PATH=../.tools/slither/cache ../.tools/slither/bin/slither . \
		--foundry-out-directory ../.tools/slither/out

contracts: .venv/installed-dev contracts/node_modules/.package-lock.json
	$(BIN)/python -m node.chain.compile

soak: .venv/installed-dev contracts/node_modules/.package-lock.json tools
	$(BIN)/pytest -s tests/soak

benchmark: .venv/installed-dev .tools/flower/bin/flwr
	$(BIN)/pip install -q -c constraints.txt shapiq==1.4.1
	$(BIN)/python benchmarks/speed $(PARTS)

attacks: .venv/installed-dev contracts/node_modules/.package-lock.json
	$(BIN)/python benchmarks/attacks.py

methods: .venv/installed
	$(BIN)/python benchmarks/methods

# These two have environments of their own, since they pin other versions of our libraries.
.tools/flower/bin/flwr:
	$(PYTHON) -m venv .tools/flower
	.tools/flower/bin/pip install -q $$(grep ^torch== constraints.txt) 'flwr[simulation]==1.42.0'

.tools/slither/bin/slither:
	$(PYTHON) -m venv .tools/slither
	.tools/slither/bin/pip install -q slither-analyzer==0.11.6

# Kubo, Fashion-MNIST and Chromium. A test that lacks one is skipped, or fails under CI.
tools:
	@mkdir -p .tools
	@command -v ipfs >/dev/null || test -x .tools/kubo/bin/ipfs || test -z "$(CONDA)" \
		|| $(CONDA) create -y -q -p $(CURDIR)/.tools/kubo -c conda-forge kubo
	@test -d /$(FASHION) || test -d .tools/$(FASHION) || ! command -v apt-get >/dev/null \
		|| (cd .tools && { test $$(id -u) != 0 || apt-get update -qq; } \
			&& apt-get download dataset-fashion-mnist && dpkg -x dataset-fashion-mnist*.deb .)
	@command -v chromium >/dev/null || test $$(id -u) != 0 || ! command -v apt-get >/dev/null \
		|| (apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium >/dev/null)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e .
	@touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	@touch $@

contracts/node_modules/.package-lock.json: contracts/package-lock.json
	cd contracts && npm ci --ignore-scripts --no-audit --no-fund
