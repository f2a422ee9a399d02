PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile
PEERS := $(VENV)/peers
STUDY ?= quickstart

.PHONY: install quickstart test test-fast lint check-install bench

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
	$(PYTEST)

test-fast: install
	$(PYTEST) -m 'not slow'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .mypy_root/oodsweep
	for name in core sweeps analysis; do ln -sfn ../../$$name .mypy_root/oodsweep/$$name; done
	$(BIN)/mypy

check-install:
	PYTHON=$(PYTHON) tests/check_install.sh

# Only the peer needs accelerate. Beside transformers, it would slow every import of ours.
$(PEERS): $(VENV)/installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --no-deps --upgrade \
		--target $@ accelerate
	touch $@

bench: $(PEERS)
	$(BIN)/python benchmarks/whole_study.py $(STUDY) --peers $(PEERS)
	PYTHONPATH=$(PEERS) $(BIN)/python benchmarks/one_trial.py $(STUDY)
	$(BIN)/python benchmarks/start.py $(STUDY)
	$(BIN)/python benchmarks/orchestration.py
	$(BIN)/python benchmarks/memory.py
	$(BIN)/python benchmarks/pruning.py $(STUDY)
