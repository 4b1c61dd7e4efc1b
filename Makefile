PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv-lowest
# The tests of accessibility skip without it, except in CI.
AXE := $(if $(shell command -v npm),.axe/node_modules/axe-core)
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadgroup
INSTALL := -m pip install --quiet --disable-pip-version-check

# The version of a Python, such as 3.11, or nothing if it is too old or does not run.
supported = $(shell $(1) -c 'import sys; v = sys.version_info; \
  v >= (3, 11) and sys.stdout.write("%d.%d" % v[:2])' 2>/dev/null)
REQUIRE_PYTHON = $(if $(call supported,$(PYTHON)),,$(error fairsect needs Python 3.11 or later, \
  and $(PYTHON) is older or missing. Name another, as in: make $(MAKECMDGOALS) PYTHON=python3.11))

# .venv is made anew if it is unusable, or if PYTHON was given and names another version.
FOUND := $(if $(wildcard $(BIN)/pip),$(call supported,$(BIN)/python))
WANTED := $(if $(filter file,$(origin PYTHON)),$(FOUND),$(call supported,$(PYTHON)))
VENV := $(if $(filter $(WANTED),$(FOUND)),,new-venv)

.PHONY: demo test test-large test-statistical test-lowest lint format docs new-venv

demo: .venv/.installed
	@$(BIN)/fairsect demo --html demo.html

test: .venv/.installed-test
	$(BIN)/pytest $(PARALLEL) --large=skip

# The tests that need PyTorch, Spark or a browser.
test-large: .venv/.installed-test .venv/.installed-test-large $(AXE)
	$(BIN)/pytest $(PARALLEL) --large=only

# The test of conclusions and the coverage suite, of which `make test` runs small slices.
# To run only some parts: make test-statistical PARTS="conclusions paired"
COVERAGE_PARTS = $(filter-out conclusions,$(PARTS))
test-statistical: .venv/.installed-test
ifneq ($(filter conclusions,$(or $(PARTS),conclusions)),)
	PYTHONPATH=tests $(BIN)/python -m statistical
endif
ifneq ($(if $(PARTS),$(COVERAGE_PARTS),all),)
	PYTHONPATH=tests:scripts $(BIN)/python -m statistical.coverage $(COVERAGE_PARTS)
endif

# The core tests, on the oldest versions that pyproject.toml allows. They use what their own,
# newer, dependencies have since deprecated. PySpark 4.0 leaves its sockets open, and LightGBM 4.6
# warns of feature names that it made up itself. The stored pickles are of newer libraries, which
# the oldest cannot read.
test-lowest: $(AXE)
	@$(REQUIRE_PYTHON)
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) scripts/lowest_versions.py > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/python $(INSTALL) --constraint $(LOWEST)/constraints.txt \
	  --editable '.[test,test-large]'
	$(LOWEST)/bin/pytest $(PARALLEL) --ignore tests/test_docs.py --ignore tests/test_examples.py \
	  --deselect tests/test_stored_0_2_0.py::test_a_pickled_estimator_decides_the_same \
	  -W ignore::DeprecationWarning -W 'ignore:unclosed <socket:ResourceWarning' \
	  -W 'ignore:X does not have valid feature names, but LGBM:UserWarning'

# mypy reads the types of the optional libraries, which the test extras install.
lint: .venv/.installed-lint .venv/.installed-test .venv/.installed-test-large
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.installed-lint
	$(BIN)/ruff check --fix --exit-zero --quiet
	$(BIN)/ruff format

docs: .venv/.installed-test
	$(BIN)/python scripts/metrics_table.py
	$(BIN)/python scripts/docs_output.py
	$(BIN)/mkdocs build --strict

.axe/node_modules/axe-core:
	npm install --prefix .axe --no-save --no-package-lock --ignore-scripts --no-audit --no-fund \
	  --loglevel error axe-core@4.14.1

new-venv:
	@$(REQUIRE_PYTHON)
	$(PYTHON) -m venv --clear .venv || { rm -rf .venv; exit 1; }

.venv/.installed: pyproject.toml $(VENV)
	$(BIN)/python $(INSTALL) --editable .
	@touch $@

.venv/.installed-%: pyproject.toml $(VENV)
	$(BIN)/python $(INSTALL) --editable '.[$*]'
	@touch $@
