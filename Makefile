# Each target sets up what it needs in .venv, at the versions in constraints.txt. uv does that, on
# the Python of .python-version, which it downloads if the machine lacks it.
PYTHON ?= python3
BIN := .venv/bin
UV := .uv/bin/uv
INSTALL := $(UV) pip install --quiet --compile-bytecode --python .venv -c constraints.txt --editable

.PHONY: demo test test-quick test-full lint bytecode benchmark

demo: .venv/light
	$(BIN)/vasculum demo

test: lint test-quick

test-quick: bytecode
	$(BIN)/pytest -n 2 --dist loadfile

test-full: lint bytecode
	@test -d "$(VASCULUM_DATA)" || { echo "Set VASCULUM_DATA to the directory that holds the public data sets."; exit 2; }
	$(BIN)/pytest -n 2 --dist loadfile -m ""

lint: .venv/full node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

# Tests and benchmarks start hundreds of processes. Where PYTHONDONTWRITEBYTECODE is set, each
# would compile the sources again.
bytecode: .venv/full
	$(BIN)/python -m compileall -q src

benchmark: bytecode
	$(BIN)/python benchmarks/segment.py
	$(BIN)/python benchmarks/measure.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/report.py
	$(BIN)/python benchmarks/review.py
	$(BIN)/python benchmarks/summarize.py
	$(BIN)/python benchmarks/train.py
	$(BIN)/python benchmarks/score.py
	$(BIN)/python benchmarks/cohort.py
	$(BIN)/python benchmarks/memory.py

node_modules: package-lock.json
	npm ci --silent
	touch $@

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet --constraint constraints.txt uv

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear --seed .venv

.venv/light: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(INSTALL) .
	touch $@

.venv/full: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(INSTALL) ".[train,dicom,dask,tables,dev]"
	touch $@ .venv/light
