# Every target sets up what it needs in .venv. Only python3 (3.15 or later) is required, and Node.js 26 for lint.
PYTHON ?= python3
WORKERS ?= 2
BIN := .venv/bin
# Idle BLAS threads would spin on the other worker's core.
PYTEST := OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal --durations 10

.PHONY: demo test test-python lint docs bench

demo: .venv/compiled
	@mkdir -p demo
	$(BIN)/klados breaks examples/students.csv --column income
	$(BIN)/klados tree examples/students.csv --plot demo/dendrogram.png --report demo/report.html
	$(BIN)/klados modes examples/students.csv -k 3

test: .venv/group-test
	$(PYTEST)

# The same source uncompiled, so that a debugger and coverage can see into the kernels.
test-python: .venv/group-test
	NUMBA_DISABLE_JIT=1 $(PYTEST) -m "not large" --cov=klados --cov-report=term-missing:skip-covered

lint: .venv/group-lint .venv/group-test node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

docs: .venv/group-docs
	$(BIN)/mkdocs build --strict

bench: .venv/group-peers .venv/group-test
	$(BIN)/python -m benchmarks $(CASES)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1"
	KLADOS_PRECOMPILE=0 $(BIN)/pip install --quiet --editable .
	@touch $@

# Separate from the install, whose build hook would install every dependency twice. The tests compile on demand.
.venv/compiled: .venv/installed
	-$(BIN)/klados compile
	@touch $@

node_modules: package.json
	npm install --silent --no-package-lock --engine-strict
	@touch $@

.venv/group-%: .venv/installed
	$(BIN)/pip install --quiet --group $*
	@touch $@
