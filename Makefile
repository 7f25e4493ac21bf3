PYTHON ?= python3
BIN = .venv/bin
PARALLEL = -n logical --maxprocesses 4 --dist worksteal
SERVED_TESTS = tests/annotation tests/jobs tests/qrelab tests/analysis/systems tests/analysis/quality tests/ranking/study \
	--ignore tests/qrelab/test_demo.py --ignore tests/qrelab/test_private_files.py --ignore tests/ranking/study/test_experiment.py
# Tests start hundreds of commands, each of which would otherwise compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-servers test-slow test-long lint install

demo: .venv/product-installed
	$(BIN)/python manage.py demo

test: install
	$(BIN)/python -m pytest $(PARALLEL)

test-servers: install
	$(BIN)/python -m tests.servers $(PARALLEL) --served -m 'not long' $(SERVED_TESTS)

test-slow: install
	$(BIN)/python -m pytest $(PARALLEL) -m slow

test-long: install
	$(BIN)/python -m pytest -m long

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m django makemigrations --check --dry-run --settings tests.settings

install: .venv/installed

# Wheels only, so that the demo needs no compiler.
.venv/product-installed: requirements.txt
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --only-deps --only-binary :all: --constraint requirements.txt .
	touch $@

.venv/installed: .venv/product-installed
	$(BIN)/pip install --quiet -r requirements.txt
	touch $@
