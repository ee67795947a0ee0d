PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow lint bench generated clean

demo: $(VENV)/has-geo
	$(BIN)/climens demo demo

test: MARKS = not slow
test-slow: MARKS = slow
test test-slow: $(VENV)/has-test
	$(BIN)/python -m compileall -q src  # the tests start hundreds of processes
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m '$(MARKS)'

lint: $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# docs/benchmarks.md says where the peers and the real data come from.
bench: $(VENV)/has-bench
	$(BIN)/python -m compileall -q src  # as pip does for a wheel; it is a fifth of a small job
	$(BIN)/python benchmarks/run.py $(ONLY)

# The files that are made from the code: completions/, docs/commands.md and sample_data/.
generated: $(VENV)/has-climens
	$(BIN)/python tools/generate.py

clean:
	rm -rf $(VENV) .conda demo

$(VENV)/has-climens: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -e .
	touch $@

$(VENV)/has-%: $(VENV)/has-climens
	$(BIN)/pip install --quiet -e '.[$*]'
	touch $@
