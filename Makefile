PYTHON ?= python3
BIN := .venv/bin
# Only these tests compile with bounds checks: the others must see the build that users get.
HOSTILE := tests/contract/test_hostile_*.py
BOUNDS_CHECKED := NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q --disable-warnings -n auto --dist loadgroup $(HOSTILE)

.PHONY: demo test test-all upstream lint docs bench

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

# BENCH is a regular expression, as in `make bench BENCH=boosting`.
bench: .venv/test.installed .venv/bench.installed
	cd asv_bench && ../$(BIN)/asv machine --yes \
	  && ../$(BIN)/asv run --python=same --set-commit-hash $$(git rev-parse HEAD) --bench "$(BENCH)" \
	  && ../$(BIN)/asv publish
	@echo "To see the dashboard: cd asv_bench && ../$(BIN)/asv preview"

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
