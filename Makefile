PYTHON ?= python3
DEMO_VENV ?= .venv-demo
# Two files at a time, on a thread each: more threads than cores would spin while they wait.
PYTEST = OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses 2 --dist loadfile

.PHONY: demo test test-all lint

demo: $(DEMO_VENV)/installed
	$(DEMO_VENV)/bin/edgecrack demo

test: lint
	$(PYTEST) -m "not slow"

test-all: lint
	$(PYTEST)

lint: .venv/installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy

$(DEMO_VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(DEMO_VENV)
	$(DEMO_VENV)/bin/python -m pip install --quiet --editable .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable ".[train,rtx,dev]"
	touch $@
