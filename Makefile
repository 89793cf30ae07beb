# Each target sets up all it needs: a virtual environment here, and Geant4 in the user's cache.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test faults benchmark

demo: .venv/installed
	$(BIN)/calolab run pbwo4

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup

faults: .venv/installed-dev
	CALOLAB_KILLS=50 OMP_NUM_THREADS=1 $(BIN)/pytest -s tests/test_faults.py

benchmark: .venv/installed
	$(BIN)/python -m benchmarks

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
