PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin

.PHONY: setup quickstart test test-all lint docs

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

quickstart: setup
	$(BIN)/python train/main.py --flagfile=train/flags/quickstart.flags

test: setup
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile -m "not sweep"

test-all: setup
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile

docs: setup
	$(BIN)/mkdocs build --strict

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
