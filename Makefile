# Each target does its own set-up, so `make demo` or `make test` is all that a fresh clone needs.
# ARGS goes to the program that a target runs: make demo ARGS="--port 8091".

PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PRODUCT_INSTALLED := .venv/.product-installed
PAGE_CHECKERS := node_modules/.installed
PYTEST := pytest --numprocesses=4 --dist=loadfile --no-loadscope-reorder
SYSTEM_PACKAGES := PYTHON="$(PYTHON)" sh deploy/system-packages.sh

.PHONY: demo test test-lowest lint docs bench install lock

# Without Qt's libraries the demo shows a table instead, so failing to get them is no reason to stop.
demo: $(PRODUCT_INSTALLED)
	@if [ -n "$$DISPLAY$$WAYLAND_DISPLAY" ]; then $(SYSTEM_PACKAGES) viewer || true; fi
	@exec $(BIN)/streamhub demo $(ARGS)

# Many tests wait on real processes, so it takes four at a time to keep two cores busy. Each process
# would compile the package again where PYTHONDONTWRITEBYTECODE is set.
test: $(INSTALLED)
	@$(SYSTEM_PACKAGES) viewer tests compiler browser
	@$(BIN)/python -m compileall -q pipeline
	$(BIN)/python -m $(PYTEST) $(ARGS)

# The oldest versions that pyproject.toml allows, with whichever test tools suit them.
test-lowest: .tools/bin/uv
	@$(SYSTEM_PACKAGES) viewer tests compiler browser
	$< venv --quiet --clear --python $(PYTHON) .tools/lowest
	$< pip compile pyproject.toml --python .tools/lowest --all-extras --resolution lowest-direct --quiet \
		--output-file .tools/lowest/versions.txt
	$< pip install --quiet --python .tools/lowest --constraints .tools/lowest/versions.txt --compile-bytecode \
		--group dev --group bench --editable ".[viewer,hdf5]" pip
	.tools/lowest/bin/python -m $(PYTEST) $(ARGS)

lint: $(INSTALLED) $(PAGE_CHECKERS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

docs: $(INSTALLED)
	$(BIN)/python docs/generate.py

bench: $(INSTALLED)
	@$(SYSTEM_PACKAGES) viewer tests compiler browser
	$(BIN)/python -m bench --write $(ARGS)

install: $(INSTALLED)

$(INSTALLED): requirements.lock pyproject.toml
	@$(SYSTEM_PACKAGES) python
	$(BIN)/python -m pip --version >/dev/null 2>&1 || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --progress-bar off --no-deps -r requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@ $(PRODUCT_INSTALLED)

# Without the tools for tests, checks and benchmarks.
$(PRODUCT_INSTALLED): requirements.lock pyproject.toml
	@$(SYSTEM_PACKAGES) python
	$(BIN)/python -m pip --version >/dev/null 2>&1 || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --progress-bar off --constraint requirements.lock --editable ".[viewer]"
	touch $@

# Only the checks of the browser page need Node. The page is served as it is written.
$(PAGE_CHECKERS): package-lock.json
	@$(SYSTEM_PACKAGES) node
	npm ci --ignore-scripts
	touch $@

# Keeps the versions that are pinned already; ARGS=--upgrade moves them all.
lock: .tools/bin/uv
	$< pip compile pyproject.toml --universal --python-version 3.11 --all-extras --group dev --group bench \
		--custom-compile-command "make lock" --quiet --output-file requirements.lock $(ARGS)

.tools/bin/uv:
	@$(SYSTEM_PACKAGES) python
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet uv

# For a closed network: our wheel and all that it needs, as pinned, for PYTHON and this kind of machine.
.PHONY: bundle
EXTRAS ?= viewer,hdf5
bundle:
	@$(SYSTEM_PACKAGES) python
	rm -rf dist/bundle
	$(PYTHON) -m venv --clear dist/.builder
	dist/.builder/bin/python -m pip wheel --progress-bar off --constraint requirements.lock \
		--wheel-dir dist/bundle ".$(if $(EXTRAS),[$(EXTRAS)])"
	rm -rf dist/.builder
	cp -r README.md CHANGELOG.md CONTRIBUTING.md docs dist/bundle
