PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: example setup test lint clean

example: setup  ## Set everything up and verify the example network
	$(BIN)/verify examples/pendulum.onnx --uniform -1,1 --k 3 --delta 0.01 --eps 1e-9

setup: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

test: setup
	$(BIN)/python -m pytest -n auto $(PYTEST_FLAGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf $(VENV) .*_cache
