PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: build
build:
	$(PIP) --no-build-isolation --no-deps --editable . --config-settings build-dir=build/module --config-settings install.strip=false
