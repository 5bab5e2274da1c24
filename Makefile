PYTHON ?= python3
BIN := .venv/bin
PEERS := build/peers/bin
PIP := -m pip install --quiet --constraint constraints.txt

.PHONY: demo test docs peers bench timings

demo: .venv/sokoban.done
	$(BIN)/rlinterp probe sokoban-drc box_push_direction --episodes 200 \
		--boards build/plan.png --report build/plan.html
	@echo "The decoded plans are in build/plan.png, and play in build/plan.html"

test: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

docs: .venv/dev.done
	$(BIN)/mkdocs build --strict

peers: build/peers/done
	$(PEERS)/pytest -q tests/peers

bench: build/peers/done
	$(PEERS)/python tests/benchmarks/races.py

timings: .venv/dev.done
	$(BIN)/python tests/benchmarks/features.py
	$(BIN)/python tests/benchmarks/scale.py
	$(BIN)/python tests/benchmarks/calibration.py

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/python $(PIP) "pip>=24.1"

.venv/%.done: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(PIP) --editable ".[$*]"
	touch $@

# The peers hold back some libraries, so they get an environment of their own.
build/peers/done: pyproject.toml constraints.txt tests/peers/requirements.txt
	$(PYTHON) -m venv build/peers
	$(PEERS)/python $(PIP) --editable ".[sokoban,minigrid]" --requirement tests/peers/requirements.txt
	touch $@
