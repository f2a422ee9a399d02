PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: install quickstart test test-fast lint

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "oodsweep needs Python 3.11 or newer: set PYTHON=")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt \
		--editable '.[deepspeed,demo,dev,postgres,s3]'
	touch $@

quickstart: install
	$(BIN)/oodsweep run quickstart --out runs/quickstart
	$(BIN)/oodsweep run quickstart-detection --out runs/quickstart-detection

test: install
	$(BIN)/pytest

test-fast: install
	$(BIN)/pytest -m 'not slow'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .mypy_root/oodsweep
	for name in core sweeps analysis; do ln -sfn ../../$$name .mypy_root/oodsweep/$$name; done
	$(BIN)/mypy
