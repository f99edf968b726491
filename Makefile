PYTHON ?= python3
BIN := .venv/bin
PINNED := --quiet --constraint constraints.txt
OLDEST := .venv-oldest/bin/python
OLDEST_TESTS ?= tests/test_sparse_extra.py tests/nn/test_contract.py

.PHONY: demo test lint test-oldest test-sparse bench-env

demo: .venv/.plot
	$(BIN)/hetero-walks demo

test: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench-env: .venv/.dev

test-oldest: .venv-oldest/.ready
	$(OLDEST) -c "import torch_scatter, torch_sparse"
	$(OLDEST) -m pytest $(OLDEST_TESTS)

test-sparse: .venv-sparse/.ready
	.venv-sparse/bin/pytest tests/test_sparse_extra.py

.venv/.plot: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install $(PINNED) --editable ".[plot]"
	touch $@

# Some peers ask for versions that they do not need: graphrole and karateclub for a pandas that
# predates NumPy 2, and nodevectors for Python 3.12.
.venv/.dev: .venv/.plot
	$(BIN)/pip install $(PINNED) --editable ".[plot,bench,dev]"
	$(BIN)/pip install --quiet --no-deps graphrole==1.1.1 \
		karateclub==1.3.3 pygsp==0.5.1 python-louvain==0.16 six==1.17.0
	$(BIN)/pip install --quiet --no-deps --ignore-requires-python \
		nodevectors==0.2.0 csrgraph==0.1.28 pycleora==3.2.1
	touch $@

# The lower bounds of pyproject.toml, with conda-forge's builds of the sparse extra.
.venv-oldest/.ready: pyproject.toml constraints-oldest.txt
	rm -rf .venv-oldest
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venv-oldest" --override-channels \
		--channel conda-forge python=3.11 pip 'pytorch=2.5=cpu*' pytorch_scatter pytorch_sparse \
		numpy=2.0
	$(OLDEST) -m pip install --quiet --constraint constraints-oldest.txt \
		--editable ".[plot]" hypothesis pandas pytest
	touch $@

# Its own environment, so that `make test` keeps showing that nothing needs these two. They
# compile against the installed torch, which build isolation would hide.
.venv-sparse/.ready: pyproject.toml constraints.txt
	test -x .venv-sparse/bin/pip || $(PYTHON) -m venv .venv-sparse
	.venv-sparse/bin/pip install $(PINNED) --editable ".[plot,bench,dev]" setuptools wheel
	.venv-sparse/bin/pip install $(PINNED) --no-build-isolation torch_scatter==2.1.2 torch_sparse==0.6.18
	touch $@
