PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(TEST_OPTIONS)
ENDS ?= oldest newest
STUDY ?= benchmarks/finetune.yaml
SITE := import sysconfig; site = sysconfig.get_path("purelib")
AT_EACH_END := tests/versions/check_studies.py tests/sweeps/cluster/test_ray_internals.py \
	tests/sweeps/search/test_optuna_record.py tests/sweeps/tracking/test_tracker.py \
	tests/release/test_released_formats.py

.PHONY: install quickstart test test-fast test-gpu test-versions lint docs check-install bench

install: $(VENV)/installed

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "oodsweep needs Python 3.11 to 3.14: set PYTHON=")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/runnable: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[demo]'
	touch $@

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[deepspeed,demo,dev,docs,postgres,s3]'
	touch $(VENV)/runnable $@

quickstart: $(VENV)/runnable
	$(BIN)/oodsweep run quickstart --out runs/quickstart
	$(BIN)/oodsweep run quickstart-detection --out runs/quickstart-detection

test: install
	$(PYTEST)

test-fast: install
	$(PYTEST) -m 'not slow'

# Installs nothing: without a virtual environment here, it uses the machine's own Python.
test-gpu: GPU_PYTHON = $(if $(wildcard $(VENV)/installed),$(BIN)/python,$(PYTHON))
test-gpu:
	$(GPU_PYTHON) -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "torch sees no GPU." or 0)'
	$(GPU_PYTHON) -m pytest -m gpu

# Each end is an environment on top of $(VENV), and holds only the packages that differ from it.
# ISOLATE may be a command that runs another without a network.
test-versions: $(ENDS:%=test-versions-%)

test-versions-%: END = build/versions/$*
test-versions-%: install
	$(BIN)/python -m venv --without-pip $(END)
	$(BIN)/python -c '$(SITE); print(f"import site; site.addsitedir({site!r})")' \
		> $$($(END)/bin/python -c '$(SITE); print(site)')/base.pth
	$(END)/bin/python -m pip install --quiet --upgrade --no-warn-conflicts \
		--requirement tests/versions/$*.txt
	PYTHONPATH=$(CURDIR)/src PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
		$(ISOLATE) $(END)/bin/python -m pytest $(AT_EACH_END)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Any warning fails the build, such as a broken link or anchor.
docs: install
	$(BIN)/mkdocs build

check-install:
	PYTHON=$(PYTHON) tests/check_install.sh

bench: install
	$(BIN)/python benchmarks/whole_study.py $(STUDY)
	$(BIN)/python benchmarks/one_trial.py $(STUDY)
	$(BIN)/python benchmarks/start.py $(STUDY)
	$(BIN)/python benchmarks/orchestration.py
	$(BIN)/python benchmarks/memory.py
	$(BIN)/python benchmarks/pruning.py $(STUDY)
	$(BIN)/python benchmarks/transfer.py $(STUDY)
	$(BIN)/python benchmarks/probe.py $(STUDY)
	$(BIN)/python benchmarks/mlflow_settings.py
