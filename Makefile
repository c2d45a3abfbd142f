PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint demo-model screenshots

run: .venv/installed
	$(BIN)/streamlit run app.py

test: .venv/installed
	$(BIN)/pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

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
