PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test bench

demo: .venv/sokoban.done
	$(BIN)/rlinterp probe sokoban-drc box_push_direction --episodes 200 --boards build/plan.png
	@echo "The decoded plans are in build/plan.png"

test: .venv/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q

bench: .venv/dev.done
	$(BIN)/python tests/benchmarks/speed.py
	$(BIN)/python tests/benchmarks/calibration.py

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(INSTALL) "pip>=24.1"

.venv/%.done: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[$*]"
	touch $@
