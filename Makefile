PYTHON ?= python$(shell cat .python-version)
PROFILE ?= demo
BIN := .venv/bin

.PHONY: reproduce data lab test
.NOTPARALLEL:

reproduce: .venv/installed
	$(BIN)/sclre reproduce --profile $(PROFILE) $(ARGS)

data: .venv/installed
	$(BIN)/sclre data cifar100

lab: .venv/installed
	$(BIN)/sclre lab

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[test]'
	touch $@
