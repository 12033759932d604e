PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: install run test test-cluster acceptance bench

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

# As root, with sshd, rsync and iproute2: `ray up` on hosts in network namespaces that lead nowhere.
test-cluster: $(READY)
	$(BIN)/pytest -m cluster tests/cluster

# The long checks. The last needs KNEETUNE_TEST_DATA.
acceptance: $(READY)
	$(BIN)/python -m benchmarks.simulation
	$(BIN)/python -m benchmarks.networks
	$(BIN)/python -m benchmarks.kills
	$(BIN)/python -m benchmarks.studies

bench: $(READY)
	$(BIN)/python -m benchmarks.step
	$(BIN)/python -m benchmarks.selection
	$(BIN)/python -m benchmarks.data
	$(BIN)/python -m benchmarks.masks
