# Every target sets up .venv by itself, with the versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EXTRAS := atari,benchmark,box2d,doom,driving,fast,hub,minigrid,parquet,pettingzoo,video
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

# uv compiles no bytecode, so with this variable set, every process would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test test-long lint test-install

demo: $(VENV)/.demo
	$(BIN)/explore train --algo ppo --bonus counts --env MiniGrid-KeyCorridorS3R3-v0 --seed 0 --fast -f logs/demo
	$(BIN)/explore eval --env MiniGrid-KeyCorridorS3R3-v0 -f logs/demo --episodes 200 --stochastic

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses auto --dist worksteal --quiet

test-long: $(VENV)/.dev
	$(INSTALL) --editable ".[mlflow,onnx,ray,test-long,wandb]"
	$(BIN)/pytest -m long

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

test-install: $(VENV)/.dev
	bash .ci/install-check $(VENV) $(EXTRAS)

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

# pip installs torch, so that pip's configuration can select a CPU build. uv installs the rest, several times faster.
$(VENV)/.base: constraints.txt | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --no-deps --no-compile --constraint constraints.txt torch uv
	touch $@

$(VENV)/.demo: pyproject.toml $(VENV)/.base
	$(INSTALL) --editable ".[minigrid,fast]"
	touch $@

$(VENV)/.dev: pyproject.toml $(VENV)/.base
	$(INSTALL) --editable ".[$(EXTRAS),dev,docs]"
	touch $@
