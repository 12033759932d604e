VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: install run test test-cluster gpu-check acceptance bench bench-automl bench-all

install: $(READY)

# pip would compile the libraries on one core, and their own tests too. As under pip, a file that fails is passed over.
$(READY): pyproject.toml constraints.txt
	@test ! -e $(VENV)/pyvenv.cfg || test -x $(BIN)/python$(VERSION) \
		|| { echo "$(VENV) does not hold Python $(VERSION). Delete it, and run make again." >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -W ignore -m compileall -qq -j 0 -x '/site-packages/.*/tests/' $(VENV)/lib || true
	touch $@

# make run ARGS='data=/data/MRNet-v1.0'
run: $(READY)
	$(BIN)/python search/run.py space=augmentation $(ARGS)

# The tests start many processes, which should not each compile the source again.
test test-cluster: export PYTHONDONTWRITEBYTECODE :=

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# As root, with sshd, rsync and iproute2: `ray up` on hosts in network namespaces that lead nowhere.
test-cluster: $(READY)
	$(BIN)/pytest -m cluster tests/cluster

# On a machine with a GPU. It needs no Ray, no data and no download.
gpu-check: $(READY)
	$(BIN)/python -c 'import torch; torch.ones(1, device="cuda").item()'
	$(BIN)/python -m kneetune doctor cluster=none
	$(BIN)/python -m pytest --numprocesses 4 -k cuda tests/trainables/test_cuda.py tests/trainables/test_trial.py
	$(BIN)/python -m benchmarks.gpu

# The long checks. Each runs even if one before it fails. The last three need KNEETUNE_TEST_DATA.
LATE_BLOOMERS := runs/acceptance/late_bloomers
acceptance: $(READY)
	failed=0; \
	for check in 'simulation auc' 'simulation kappa 400' gaps claims networks kills damage challenge studies; do \
		$(BIN)/python -m benchmarks.$$check || failed=1; \
	done; \
	$(BIN)/python search/run.py space=benchmarks/late_bloomers.yaml data=$(KNEETUNE_TEST_DATA)/knee_xray out=$(LATE_BLOOMERS) cluster=none \
		&& $(BIN)/python -m benchmarks.replay $(LATE_BLOOMERS) || failed=1; \
	exit $$failed

# kneetune against the baselines, in over three hours. It needs KNEETUNE_TEST_DATA, and installs nnU-Net and AutoGluon.
bench: $(READY) bench-automl
	$(BIN)/python -m benchmarks.search knee
	$(BIN)/python -m benchmarks.epoch knee
	$(BIN)/python -m benchmarks.epoch mrnet
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks.unet
	$(BIN)/python -m benchmarks.quality

# AutoGluon has no build for Python 3.14, and needs other versions of torch and timm.
AUTOML_PYTHON ?= python3.13
bench-automl:
	$(AUTOML_PYTHON) -m venv runs/bench/automl
	runs/bench/automl/bin/python -m pip install --quiet autogluon.multimodal==1.6.3

bench-all: bench
	$(BIN)/python -m benchmarks.search adrenal
	$(BIN)/python -m benchmarks.search depth
	$(BIN)/python -m benchmarks.overhead
	$(BIN)/python -m benchmarks.crowd
	$(BIN)/python -m benchmarks.feeding
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.data
	$(BIN)/python -m benchmarks.masks
