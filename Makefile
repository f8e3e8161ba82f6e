# Each target sets up .venv first, if that is needed. Pass options as in: make train ARGS="algo=mfq minutes=2"
PYTHON ?= python3
TORCH ?= torch==2.13.0
VENV ?= .venv
EXTRAS ?= test,peers
BIN := $(VENV)/bin

.PHONY: train test test-oldest lint wheel-check benchmark solver-benchmark released-benchmark own-benchmark gpu-benchmark study champion

train: $(VENV)/.installed
	$(BIN)/mfrl train $(ARGS)

test: $(VENV)/.test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

test-oldest:
	mkdir -p build
	sed -nE '/torch/!s/^    "([a-z-]+)>=([0-9.]+).*/\1==\2/p' pyproject.toml > build/oldest.txt
	PIP_CONSTRAINT=$(CURDIR)/build/oldest.txt $(MAKE) test VENV=build/oldest EXTRAS=test

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel-check: $(VENV)/.test
	PYTHON=$(BIN)/python bash .ci/check-wheel

benchmark: $(VENV)/.test
	for name in engine pettingzoo_views training scale; do $(BIN)/python benchmarks/$$name.py || exit; done

solver-benchmark: $(VENV)/.test
	for name in solver_mfglib solver_master; do $(BIN)/python benchmarks/$$name.py || exit; done

released-benchmark: $(VENV)/.installed
	$(BIN)/pip install --quiet --upgrade --no-deps --target build/0.1 "git+file://$(CURDIR)@42897d8"
	$(BIN)/python benchmarks/released.py build/0.1 $(ARGS)

own-benchmark: $(VENV)/.test
	$(BIN)/pip install --quiet --editable ".[benchmarks]"
	$(BIN)/python benchmarks/own_environments.py $(ARGS)

gpu-benchmark: $(VENV)/.test
	$(BIN)/python benchmarks/gpu.py $(ARGS)

study: $(VENV)/.test
	$(BIN)/python benchmarks/study.py $(ARGS)

champion: $(VENV)/.installed
	$(BIN)/mfrl train experiment=champion run_dir=runs/champion $(ARGS)
	cp runs/champion/policy.safetensors mfrl/champion.safetensors

$(VENV)/.torch:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "$(TORCH)"
	touch $@

$(VENV)/.installed: pyproject.toml $(VENV)/.torch
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test: pyproject.toml $(VENV)/.torch
	$(BIN)/pip install --quiet --editable ".[$(EXTRAS)]"
	touch $@ $(VENV)/.installed
