# Each target sets up .venv first. To use a CPU or CUDA build of torch of your choice, see docs/install.md.
PYTHON ?= python3
BIN = .venv/bin

.PHONY: airflow demo test lint

demo: .venv/installed
	$(BIN)/phenorisk demo

airflow: .venv/installed-dev
	$(BIN)/phenorisk airflow

# Two workers with one thread each: torch's threads spin when they have to share a core.
test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev,airflow]'
	touch $@
