PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
LOWEST ?= build/lowest

.PHONY: run test test-install test-lowest lint bench demo-model screenshots

run: .venv/installed
	$(BIN)/tpmil app

# Three processes keep two cores busy, since tests often wait for an app or a browser.
test: .venv/installed
	$(BIN)/pytest -n 3

test-install: .venv/installed
	$(BIN)/pytest tests/installs.py

# The same tests, with each library at the lower bound that pyproject.toml gives it.
test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/pytest -n 3

$(LOWEST)/installed: pyproject.toml package-lock.json
	$(PYTHON) -m venv $(LOWEST)
	grep -oE '[a-z0-9-]+>=[0-9.]+' pyproject.toml | tr '>' '=' > $(LOWEST)/pins.txt
	$(LOWEST)/bin/pip install --constraint $(LOWEST)/pins.txt -e ".[dev]"
	touch $@

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# About an hour on two cores, which it needs to itself. The last part needs TPMIL_TEST_DATA.
bench: .venv/installed build/lazyslide/installed
	$(BIN)/python -m benchmarks.extraction --lazyslide build/lazyslide/bin/python
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.app
	$(BIN)/python -m benchmarks.first_minute
	$(BIN)/python -m benchmarks.large_cohorts
	$(BIN)/python -m benchmarks.memory --left 500
	$(BIN)/python -m benchmarks.drawing
	$(BIN)/python -m benchmarks.feature_space

build/lazyslide/installed:
	$(PYTHON) -m venv build/lazyslide
	build/lazyslide/bin/pip install lazyslide openslide-bin openslide-python
	touch $@

# The app's demo slides have another seed, so this model has never seen them.
demo-model: .venv/installed
	rm -rf build/demo
	$(BIN)/tpmil demo build/demo --count 30 --subtypes 3 --seed 1000
	$(BIN)/tpmil extract build/demo/slides --out build/demo/features
	$(BIN)/tpmil train --features build/demo/features --labels build/demo/labels.csv \
		--out build/demo/run \
		--description "A demonstration, trained only on drawn slides. It knows nothing of real tissue."
	cp build/demo/run/model.safetensors assets/demo.safetensors

screenshots: .venv/installed
	$(BIN)/python -m benchmarks.screenshots

.venv/installed: pyproject.toml package-lock.json
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e ".[dev]"
	touch $@
