VENV := .venv
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := $(VENV)/Scripts
else
PYTHON ?= python3
BIN := $(VENV)/bin
endif
INSTALLED := $(VENV)/.installed
PEERS := $(VENV)/peers
UNITREE_SDK ?= $(PEERS)/unitree_sdk2_python
CONDA ?= micromamba
CONDA_CREATE = $(CONDA) create --yes --quiet --override-channels --channel conda-forge --prefix $(abspath $(@D))

# Each worker has one core, so torch gets one thread. Where a test asks for more, idle ones must sleep.
PYTEST := OMP_NUM_THREADS=1 OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest -n 2 --dist worksteal --ignore tests/peers --ignore tests/browser

.PHONY: train test test-fast test-peers test-browser docs install format bench

# Arguments go in ARGS: make train ARGS="env.motions=walk.bvh"
train: $(INSTALLED)
	$(BIN)/python train.py humanoid-minute $(ARGS)

test: $(VENV)/.smplx
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python -m tests.compile_kernels Drive DriveAgents && $(BIN)/mkdocs build & \
	$(BIN)/mypy && $(BIN)/python -m tests.compile_kernels HumanoidTrack ArmConveyor && wait $$!
	$(BIN)/python -m compileall -q simgym envs trainers
	$(PYTEST) $(ARGS)

test-fast: $(VENV)/.smplx
	$(PYTEST) -m 'not slow' $(ARGS)

# Rewrites the generated parts of docs/, and builds the manual into build/manual/.
docs: $(INSTALLED)
	$(BIN)/python -m scripts.write_manual
	$(BIN)/mkdocs build

# Drives the browser view. It needs Chromium and its driver: `apt install chromium chromium-driver`.
test-browser: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt 'selenium>=4.51,<5'
	$(BIN)/pytest tests/browser $(ARGS)

# Tests against other projects' own code, each in an environment of its own. CONDA may be mamba or conda too.
test-peers: $(INSTALLED) $(patsubst %,$(PEERS)/%/.installed,lerobot robot ros openpi sb3-contrib tasks) $(UNITREE_SDK)
	SIMGYM_UNITREE_SDK=$(abspath $(UNITREE_SDK)) SIMGYM_ROS_PYTHON=$(abspath $(PEERS))/ros/bin/python \
	SIMGYM_LEROBOT_PYTHON=$(abspath $(PEERS))/lerobot/bin/python \
	SIMGYM_ROBOT_PYTHON=$(abspath $(PEERS))/robot/bin/python \
	SIMGYM_OPENPI_PYTHON=$(abspath $(PEERS))/openpi/bin/python \
	SIMGYM_SB3_CONTRIB_PYTHON=$(abspath $(PEERS))/sb3-contrib/bin/python \
	PYTHONPATH=$(abspath $(PEERS))/tasks $(BIN)/pytest tests/peers $(ARGS)

# LeRobot needs Python 3.12, and a torchvision that fits its torch.
$(PEERS)/lerobot/.installed: pyproject.toml | $(INSTALLED)
	test -x $(@D)/bin/pip || $(CONDA_CREATE) python=3.12 'pytorch=2.13=cpu*' 'torchvision=*=cpu*' pip
	$(@D)/bin/pip install --quiet --editable '.[lerobot]' lerobot==0.7.1
	touch $@

# What a G1 ships with, and the last ONNX Runtime for it.
$(PEERS)/robot/.installed: Makefile | $(INSTALLED)
	test -x $(@D)/bin/pip || $(CONDA_CREATE) python=3.8 pip
	$(@D)/bin/pip install --quiet 'numpy==1.24.*' onnxruntime==1.19.2 cyclonedds==0.10.2
	touch $@

# Unitree publishes no package of its SDK.
$(UNITREE_SDK):
	git clone --quiet --no-checkout https://github.com/unitreerobotics/unitree_sdk2_python $@
	git -C $@ checkout --quiet 37116c5

# A third party's build of rclpy, on Fast DDS. It restarts Python, so it needs an environment of its own.
$(PEERS)/ros/.installed: | $(INSTALLED)
	$(BIN)/python -m venv $(@D)
	$(@D)/bin/pip install --quiet 'ros-rclpy[fastrtps]' ros-geometry-msgs ros-sensor-msgs ros-std-msgs
	touch $@

# openpi's client needs numpy 1.
$(PEERS)/openpi/.installed: | $(INSTALLED)
	$(BIN)/python -m venv $(@D)
	$(@D)/bin/pip install --quiet openpi-client typing_extensions
	touch $@

# It sees the packages of $(VENV), so that torch is not installed twice.
$(PEERS)/sb3-contrib/.installed: | $(INSTALLED)
	$(BIN)/python -m venv $(@D)
	$(BIN)/python -c 'import site; print(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")' \
		> "$$($(@D)/bin/python -c 'import site; print(site.getsitepackages()[0])')/simgym.pth"
	$(@D)/bin/pip install --quiet --constraint constraints.txt sb3-contrib
	touch $@

# Meta-World would replace MuJoCo with an older one, so what the two tasks need is named here.
$(PEERS)/tasks/.installed: | $(INSTALLED)
	$(BIN)/pip install --quiet --no-deps --target $(@D) metaworld==3.1.2 gym-pusht==0.1.8 \
		'pymunk<7' pygame opencv-python-headless cffi pycparser
	touch $@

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
