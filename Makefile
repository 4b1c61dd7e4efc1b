PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint format docs

demo: .venv/.installed
	@$(BIN)/fairsect demo --html demo.html

test: .venv/.installed-test
	$(BIN)/pytest

# mypy reads the types of the optional libraries, which the test extra installs.
lint: .venv/.installed-lint .venv/.installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.installed-lint
	$(BIN)/ruff check --fix --exit-zero --quiet
	$(BIN)/ruff format

docs: .venv/.installed-test
	$(BIN)/mkdocs build --strict

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
