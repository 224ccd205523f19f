PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: train test install format bench

# Arguments go in ARGS: make train ARGS="env.motions=walk.bvh"
train: $(INSTALLED)
	$(BIN)/python train.py humanoid-quick $(ARGS)

# Each worker has one core, so torch gets one thread. Where a test asks for more, idle ones must sleep.
test: $(VENV)/.smplx
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python -m tests.compile_kernels Drive & \
	$(BIN)/mypy && $(BIN)/python -m tests.compile_kernels HumanoidTrack ArmConveyor && wait $$!
	$(BIN)/python -m compileall -q simgym envs trainers
	OMP_NUM_THREADS=1 OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest -n 2 --dist worksteal $(ARGS)

install: $(INSTALLED)

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/simgym bench $(ARGS)

# Only the tests install smplx, since its licence is non-commercial.
$(VENV)/.smplx: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[smplx]'
	touch $@

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("simgym needs Python 3.11 or newer: run make with PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
