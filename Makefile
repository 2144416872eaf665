PYTHON ?= python3
EXTRAS ?= dev
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# Python then compiles only what it imports, and only once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint

# Settings go after it, as in: make demo ARGS="executor.model=openai:gpt-5.4"
demo: .venv/.demo
	$(BIN)/jitmem demo $(ARGS)

test: .venv/.$(EXTRAS)
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

lint: .venv/.$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "jitmem needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

# The demo only reads alfworld's floor plans, so it skips TextWorld, which needs a compiler.
.venv/.demo: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv. This takes a few minutes, once."
	$(INSTALL) --editable '.[train]'
	$(INSTALL) --no-deps alfworld
	@touch $@

.venv/.$(EXTRAS): pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv. This takes a few minutes, once."
	$(INSTALL) --editable '.[$(EXTRAS)]'
	@touch $@
