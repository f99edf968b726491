PYTHON ?= python3
BIN := .venv/bin
PINNED := --quiet --constraint constraints.txt

.PHONY: demo test lint test-sparse bench-env

demo: .venv/.plot
	$(BIN)/hetero-walks demo

test: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench-env: .venv/.dev

test-sparse: .venv-sparse/.ready
	.venv-sparse/bin/pytest tests/test_sparse_extra.py

.venv/.plot: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install $(PINNED) --editable ".[plot]"
	touch $@

# graphrole, the RolX peer, asks for a pandas that predates NumPy 2. It runs on the current one.
.venv/.dev: .venv/.plot
	$(BIN)/pip install $(PINNED) --editable ".[plot,bench,dev]"
	$(BIN)/pip install --quiet --no-deps graphrole==1.1.1
	touch $@

# Its own environment, so that `make test` keeps showing that nothing needs these two. They
# compile against the installed torch, which build isolation would hide.
.venv-sparse/.ready: pyproject.toml constraints.txt
	test -x .venv-sparse/bin/pip || $(PYTHON) -m venv .venv-sparse
	.venv-sparse/bin/pip install $(PINNED) --editable ".[plot,bench,dev]" setuptools wheel
	.venv-sparse/bin/pip install $(PINNED) --no-build-isolation torch_scatter==2.1.2 torch_sparse==0.6.18
	touch $@
