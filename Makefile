# Every target sets up what it needs in .venv. It takes Python 3.11 or later, and Rust.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PYO3_PYTHON := $(BIN)/python
SCRIPT := PYTHONPATH=tests $(BIN)/python
# The folder of public data sets; see docs/benchmarks.md.
DATA ?=

.PHONY: demo test lint build bench studies papers oldest dist

demo: build
	mkdir -p out
	$(BIN)/slopewise demo --output out/demo.png

test: lint
	cargo test --release --package slopewise-core
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist loadfile

lint: .venv/test.done build
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest slopewise._core
	cargo fmt --all --check
	cargo clippy --release --workspace --all-targets -- -D warnings

build: .venv/made.done
	VIRTUAL_ENV=$(CURDIR)/.venv $(BIN)/maturin develop --release --quiet

bench: .venv/bench.done build
	$(SCRIPT) benches/speed.py
	$(SCRIPT) benches/peers.py
	$(SCRIPT) benches/polynomial_speed.py
	$(SCRIPT) benches/responses_peers.py
	$(SCRIPT) benches/files.py $(if $(DATA),--data $(DATA))

studies: .venv/bench.done build
	$(SCRIPT) benches/calibration.py $(if $(DATA),--data $(DATA))
	for study in dependence gaps convergence intervals validation terms sparse_curves; do \
	  $(SCRIPT) benches/$$study.py $(if $(DATA),--data $(DATA)) || exit; done
	$(SCRIPT) benches/resuming.py
	$(SCRIPT) benches/responses.py
	$(if $(DATA),$(SCRIPT) benches/accuracy.py $(DATA))
	$(if $(DATA),$(SCRIPT) benches/spectra.py $(DATA))

papers: .venv/bench.done build
	$(SCRIPT) benches/paper.py
	$(SCRIPT) benches/polynomial_rates.py

# The tests again, on the oldest release of each dependency that pyproject.toml allows.
oldest: .venv/test.done dist
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python out/oldest
	$(BIN)/uv pip install --quiet --python out/oldest --resolution lowest-direct -r pyproject.toml --extra dask --group test
	$(BIN)/uv pip install --quiet --python out/oldest --no-deps dist/*.whl
	OMP_NUM_THREADS=1 out/oldest/bin/pytest -q --numprocesses 2 --dist loadfile tests

dist: .venv/made.done
	rm -rf dist
	$(BIN)/maturin build --release --out dist
	$(BIN)/maturin sdist --out dist

.venv/made.done:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1" "maturin>=1.9.4,<2"
	touch $@

.venv/test.done .venv/bench.done: .venv/%.done: pyproject.toml .venv/made.done
	$(BIN)/pip install --quiet --group $*
	touch $@
