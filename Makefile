PYTHON ?= python3
EXTRAS ?= dev
BIN := .venv/bin
VLLM := .venv-vllm
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# Python then compiles only what it imports, and only once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow install-vllm test-vllm lint

# Settings go after it, as in: make demo ARGS="executor.model=openai:gpt-5.4"
demo: .venv/.demo
	$(BIN)/jitmem demo $(ARGS)

test: .venv/.$(EXTRAS)
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

test-slow: .venv/.$(EXTRAS)
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m slow $(ARGS)

# The official vLLM wheel on a CPU. It needs Linux, and 10 GB for an environment of its own.
install-vllm: $(VLLM)/.installed

test-vllm: install-vllm
	$(VLLM)/bin/pytest tests/vllm --numprocesses 2 --dist loadfile $(ARGS)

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

# The oldest mcp that jitmem accepts goes in a folder of its own, which some tests put first on the path.
.venv/.$(EXTRAS): pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv. This takes a few minutes, once."
	$(INSTALL) --editable '.[$(EXTRAS)]'
	$(BIN)/python -m pip install --quiet --no-compile --no-deps --upgrade --target .venv/mcp1 mcp==1.24.0
	@touch $@

# vLLM pins a torch of its own, so constraints.txt cannot apply. pip backtracks on this set, and uv does not.
$(VLLM)/.installed: pyproject.toml tests/vllm/plugin/pyproject.toml
	@echo "Installing into $(VLLM). This takes a few minutes, once."
	$(PYTHON) -m venv $(VLLM)
	$(VLLM)/bin/python -m pip install --quiet uv
	$(VLLM)/bin/uv pip install --quiet --python $(VLLM) --editable '.[vllm]' --editable tests/vllm/plugin \
		hypothesis pytest pytest-xdist
	$(VLLM)/bin/uv pip install --quiet --python $(VLLM) --no-deps alfworld==0.4.2
	@touch $@
