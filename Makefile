PYTHON ?= python3
BIN := .venv/bin
# Only these tests compile with bounds checks: the others must see the build that users get.
HOSTILE := tests/contract/test_hostile_*.py
BOUNDS_CHECKED := NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q --disable-warnings -n auto --dist loadgroup $(HOSTILE)

.PHONY: demo test test-all upstream lint docs bench bench-headline bench-report

demo: .venv/demo.installed
	$(BIN)/python examples/demo.py

test: .venv/test.installed
	$(BIN)/pytest -q --disable-warnings -n auto --dist loadscope --ignore-glob "$(HOSTILE)"
	$(BOUNDS_CHECKED)

test-all: .venv/test.installed
	$(BIN)/pytest -q --disable-warnings -n auto --dist loadscope -m "not gpu" --ignore-glob "$(HOSTILE)"
	$(BOUNDS_CHECKED)

upstream: .venv/test.installed
	$(BIN)/pytest -q --disable-warnings -n auto --dist loadscope -m "not gpu" -p tests.upstream.reach tests/upstream

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/docs.installed .venv/demo.installed .venv/dask.installed
	rm -rf docs/api
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs
	@echo "Open build/docs/index.html"

# BENCH is a regular expression, as in `make bench BENCH=boosting`. asv exits with 2 if only some benchmarks failed.
bench: .venv/bench.installed .venv/dask.installed
	cd asv_bench && ../$(BIN)/asv machine --yes
	cd asv_bench && ../$(BIN)/asv run --python=same --set-commit-hash $$(git rev-parse HEAD) --show-stderr \
	  --bench "$(BENCH)" || [ $$? = 2 ]
	cd asv_bench && ../$(BIN)/asv publish
	$(BIN)/python -m asv_bench.front_page
	@echo "To see the dashboard: cd asv_bench && ../$(BIN)/asv preview"

bench-headline: BENCH = $$(../$(BIN)/python -m benchmarks.headline)
bench-headline: bench
	$(BIN)/python -m asv_bench.report

bench-report: .venv/bench.installed
	$(BIN)/python -m asv_bench.report

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
