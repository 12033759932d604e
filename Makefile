PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: install run test acceptance bench

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# make run ARGS='data=/data/MRNet-v1.0'
run: $(READY)
	$(BIN)/python search/run.py space=augmentation $(ARGS)

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

# The long checks. The last needs KNEETUNE_TEST_DATA.
acceptance: $(READY)
	$(BIN)/python -m benchmarks.simulation
	$(BIN)/python -m benchmarks.adrenal

bench: $(READY)
	$(BIN)/python -m benchmarks.step
	$(BIN)/python -m benchmarks.selection
	$(BIN)/python -m benchmarks.data
