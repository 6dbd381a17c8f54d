PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-fast lint package gpu

run: .venv/app-installed
	@$(BIN)/workbench

# Most tests wait on one process, so files run in parallel, with one thread for each model.
test: .venv/tests-installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

test-fast: .venv/tests-installed
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile -m "not model and not terminal"

package: .venv/tests-installed
	$(BIN)/python -m tests.integration.check_package wheel

gpu: .venv/tests-installed
	$(BIN)/pytest --cuda -k cuda
	$(BIN)/pip install -e '.[bench]'
	$(BIN)/python -m tests.benchmark $(DATA) gpu gpu-q8

lint: .venv/tests-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("Python 3.15 or later is needed: make PYTHON=python3.15")'
	$(PYTHON) -m venv .venv

.venv/app-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	@touch $@

.venv/tests-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e '.[llama,quantized,train,test]'
	@touch $@ .venv/app-installed
