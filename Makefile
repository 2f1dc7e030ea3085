PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PEERS := .venv-peers

.PHONY: demo test test-all lint check-wheel benchmark experiments

demo: $(VENV)/ready
	$(BIN)/python examples/digits.py build/demo

# Each worker has one core, where threads of BLAS would only wait for each other.
test: export OMP_NUM_THREADS = 1
test: export OPENBLAS_NUM_THREADS = 1
test: $(VENV)/ready
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

test-all: export NEUROCOMP_THOROUGH = 1
test-all: test

lint: $(VENV)/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-wheel: $(VENV)/ready
	$(BIN)/python .ci/check_wheel.py

experiments: $(VENV)/ready
	$(BIN)/python benchmarks/gallery.py

benchmark: $(VENV)/ready $(PEERS)/ready
	$(BIN)/python benchmarks/run.py --peers $(PEERS)
	$(BIN)/python benchmarks/agreement.py --peers $(PEERS)
	$(BIN)/python benchmarks/graded.py
	$(BIN)/python benchmarks/limits.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/encoders.py
	$(BIN)/python benchmarks/rules.py
	$(BIN)/python benchmarks/validation.py
	$(BIN)/python benchmarks/from_lava.py
	$(BIN)/python benchmarks/import_size.py dense
	$(BIN)/python benchmarks/import_size.py convolutional
	$(BIN)/python benchmarks/placement.py
	$(BIN)/python benchmarks/placement_search.py

# lava-nc declares Python 3.10 and numpy 1 only, but runs on later ones; see docs/lava.md.
$(VENV)/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[lava,dev]'
	$(BIN)/pip install --quiet --no-deps --ignore-requires-python lava-nc==0.10.0
	touch $@

# Brian2 needs an older numpy, so it has an environment of its own. BindsNET borrows our torch.
$(PEERS)/ready: benchmarks/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --requirement $<
	$(PEERS)/bin/pip install --quiet --no-deps --ignore-requires-python --upgrade \
		--target $(PEERS)/bindsnet bindsnet==0.3.4
	touch $@
