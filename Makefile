BIN := .venv/bin
UV := .tools/uv/bin/uv
# npm's own `forge` wrapper exits 0 when a test fails, so the native binary is called.
FORGE := node_modules/@foundry-rs/forge-*/bin/forge
NPM_PACKAGES := contracts/node_modules/.package-lock.json
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
PREACT := contracts/node_modules/preact
VENDOR := node/api/dashboard/vendor
FASHION := usr/share/datasets/fashion-mnist

# Trust the system's certificates, as an organisation's proxy needs.
export UV_SYSTEM_CERTS := true

.PHONY: devnet test lint lint-python lint-solidity slither forge contracts preact constraints tools soak \
	benchmark attacks fairness secure methods trees

devnet: .venv/installed
	$(BIN)/fedledger devnet

test:
	$(MAKE) -j2 --output-sync forge lint tools
	@# The tests start hundreds of processes, which may not be allowed to keep bytecode themselves.
	$(BIN)/python -m compileall -q fedledger devnet node p2p incentives
	$(BIN)/pytest -n 2 --dist worksteal

lint: lint-python lint-solidity slither

lint-python: .venv/installed-dev $(NPM_PACKAGES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/python -m node.chain.compile --check
	cmp $(PREACT)/dist/preact.mjs $(VENDOR)/preact.mjs

# With a cache of its own: the linter's has no bytecode, which `forge test` would then miss.
lint-solidity: $(NPM_PACKAGES)
	cd contracts && $(FORGE) fmt --check && FOUNDRY_OUT=../.tools/lint/out \
		FOUNDRY_CACHE_PATH=../.tools/lint/cache $(FORGE) lint --deny warnings src

forge: $(NPM_PACKAGES)
	cd contracts && $(FORGE) test

slither: $(NPM_PACKAGES) .tools/slither/bin/slither
	cd contracts && PATH=$$(dirname $$PWD/$(FORGE)):$$PATH FOUNDRY_OUT=../.tools/slither/out \
		FOUNDRY_CACHE_PATH=../.tools/slither/cache ../.tools/slither/bin/slither . \
		--foundry-out-directory ../.tools/slither/out

contracts: .venv/installed-dev $(NPM_PACKAGES)
	$(BIN)/python -m node.chain.compile

# The dashboard's one library is shipped as npm has it, so that users need no Node.js.
preact: $(NPM_PACKAGES)
	cp $(PREACT)/dist/preact.mjs $(PREACT)/LICENSE $(VENDOR)

constraints: | $(UV)
	$(UV) pip compile -q --upgrade --all-extras --no-annotate \
		--custom-compile-command 'make constraints' -o constraints.txt pyproject.toml

soak: .venv/installed-dev $(NPM_PACKAGES) tools
	$(BIN)/pytest -s tests/soak

benchmark: .venv/installed-benchmarks .tools/flower/bin/flwr
	$(BIN)/python benchmarks/speed $(PARTS)

attacks: .venv/installed tools
	$(BIN)/python benchmarks/attacks.py

fairness: .venv/installed-benchmarks tools
	$(BIN)/python benchmarks/fairness.py
	$(BIN)/python benchmarks/tables.py --site 0 --site 3

secure: .venv/installed-benchmarks tools
	$(BIN)/python benchmarks/secrecy.py
	$(BIN)/python benchmarks/secure.py
	$(BIN)/python benchmarks/attacks.py --secure --seed 501 --seed 502 --seed 503 eight four small

methods: .venv/installed-benchmarks
	$(BIN)/python benchmarks/methods
	$(BIN)/python benchmarks/methods/cases.py

trees: .venv/installed-benchmarks .tools/flower/bin/flwr
	$(BIN)/python benchmarks/trees.py

# Kubo, Fashion-MNIST, Chromium and nginx. A test that lacks one is skipped, or fails under CI.
tools:
	@mkdir -p .tools
	@command -v ipfs >/dev/null || test -x .tools/kubo/bin/ipfs || test -z "$(CONDA)" \
		|| $(CONDA) create -y -q -p $(CURDIR)/.tools/kubo -c conda-forge kubo
	@test -d /$(FASHION) || test -d .tools/$(FASHION) || ! command -v apt-get >/dev/null \
		|| (cd .tools && { test $$(id -u) != 0 || apt-get update -qq; } \
			&& apt-get download dataset-fashion-mnist && dpkg -x dataset-fashion-mnist*.deb .)
	@{ command -v chromium && command -v nginx; } >/dev/null || test $$(id -u) != 0 \
		|| ! command -v apt-get >/dev/null || (apt-get update -qq \
			&& apt-get install -y -qq --no-install-recommends chromium nginx-light >/dev/null)

# uv finds or downloads the Python that .python-version names, whatever python3 is. The latter is
# started from / because pyenv's python3 would obey that file, and fail if it lacks the version.
$(UV):
	cd / && python3 -m venv "$(CURDIR)/.tools/uv"
	.tools/uv/bin/python -m pip install -q uv

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv -q --clear .venv

.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(UV) pip install -q -p .venv --compile-bytecode -c constraints.txt -e .
	@touch $@

.venv/installed-dev .venv/installed-benchmarks: .venv/installed-%: .venv/installed
	$(UV) pip install -q -p .venv --compile-bytecode -c constraints.txt -e '.[dev,$*]'
	@touch $@

# These two have environments of their own, since they pin other versions of our libraries.
.tools/flower/bin/flwr: | $(UV)
	$(UV) venv -q --clear .tools/flower
	$(UV) pip install -q -p .tools/flower --compile-bytecode $$(grep ^torch== constraints.txt) \
		$$(grep ^xgboost-cpu== constraints.txt) 'flwr[simulation]==1.47.0'

.tools/slither/bin/slither: | $(UV)
	$(UV) venv -q --clear .tools/slither
	$(UV) pip install -q -p .tools/slither slither-analyzer==0.11.6

$(NPM_PACKAGES): contracts/package-lock.json
	cd contracts && npm ci --engine-strict --ignore-scripts --no-audit --no-fund
