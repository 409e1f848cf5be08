PYTHON ?= python3
BIN := .venv/bin
PIP ?= $(BIN)/pip

.PHONY: demo check compile docs lint test

demo: .venv/installed  ## Place slices and groom traffic on real topologies.
	$(BIN)/slicewave place bteurope
	$(BIN)/slicewave groom sndlib/nobel-germany --modes illustrative --wavelengths 384 --both-ways --scale 10

check: docs lint test  ## Build the docs, lint, type-check and test.

lint: .venv/installed  ## Check the style, the imports and the types.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

compile: .venv/installed  ## Compile every kernel, on all cores.
	$(BIN)/slicewave compile

test: compile  ## Run the tests, and check that they need no kernel that `compile` omits.
	$(BIN)/pytest --numprocesses auto --dist worksteal --precompiled

docs: .venv/installed  ## Build the documentation site in build/site. A warning is an error.
	$(BIN)/mkdocs build --strict

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) install --quiet --constraint constraints.txt --editable ".[serve,cluster,dev]"
	touch $@
