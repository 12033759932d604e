PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: install run test test-cluster acceptance bench bench-all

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
	$(BIN)/pytest --numprocesses 2

# As root, with sshd, rsync and iproute2: `ray up` on hosts in network namespaces that lead nowhere.
test-cluster: $(READY)
	$(BIN)/pytest -m cluster tests/cluster

# The long checks. The last three need KNEETUNE_TEST_DATA.
acceptance: $(READY)
	$(BIN)/python -m benchmarks.simulation auc
	$(BIN)/python -m benchmarks.simulation kappa
	$(BIN)/python -m benchmarks.gaps
	$(BIN)/python -m benchmarks.claims
	$(BIN)/python -m benchmarks.networks
	$(BIN)/python -m benchmarks.kills
	$(BIN)/python -m benchmarks.damage
	$(BIN)/python -m benchmarks.challenge
	$(BIN)/python -m benchmarks.studies
	$(BIN)/python search/run.py space=benchmarks/late_bloomers.yaml data=$(KNEETUNE_TEST_DATA)/knee_xray out=runs/acceptance/late_bloomers cluster=none
	$(BIN)/python -m benchmarks.replay runs/acceptance/late_bloomers

# kneetune against the baselines, in under an hour. It needs KNEETUNE_TEST_DATA, and installs nnU-Net.
bench: $(READY)
	$(BIN)/python -m benchmarks.search knee
	$(BIN)/python -m benchmarks.epoch knee
	$(BIN)/python -m benchmarks.epoch mrnet
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks.unet

bench-all: bench
	$(BIN)/python -m benchmarks.search adrenal
	$(BIN)/python -m benchmarks.search depth
	$(BIN)/python -m benchmarks.overhead
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.data
	$(BIN)/python -m benchmarks.masks
