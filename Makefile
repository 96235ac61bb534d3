# `make run` and `make test` need only Python, make and a C++20 compiler.
PYTHON ?= python3
BIN := .venv/bin
# Most of torch's modules are never imported, so Python is left to compile those that are.
NO_COMPILE := $(if $(PYTHONDONTWRITEBYTECODE),,--no-compile)
PIP := $(BIN)/pip install $(NO_COMPILE) --disable-pip-version-check --constraint constraints.txt
DEPENDENCIES := import tomllib; \
	print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')
# The editable install and the wheel share one build.
SETTINGS := --config-settings build-dir=build/module \
	--config-settings cmake.define.PYMCTS_WERROR=$(if $(CI),ON,OFF)
INSTALL := $(PIP) --no-build-isolation $(SETTINGS) --config-settings install.strip=false
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal
DIST ?= dist
CPP := $(shell find src/cpp bindings tests examples -name '*.cpp' -o -name '*.h')
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
RUN ?= runs/connect4-$(shell date +%Y%m%d-%H%M%S)
RUN := $(RUN)
SAY := @printf '\n== %s\n'
export PATH := $(abspath $(BIN)):$(PATH)
# The tests start many processes, each of which would compile pymcts again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow test-programs build lint tidy format sanitize bench figures gpu sdist wheel

run: build
	$(SAY) "Training Connect Four by self-play, for two minutes"
	$(BIN)/pymcts train connect4 --minutes 2 --out $(RUN) --set evaluation.reference=none
	$(SAY) "Playing 100 games against a search of 1,000 rollouts a move"
	$(BIN)/pymcts arena connect4 $(RUN):200 uct:1000 --games 100
	$(SAY) "Next, play against it yourself. Then docs/tutorial.md does all this for a new game."
	@printf '  %s\n' "source $(BIN)/activate" "pymcts play connect4 $(RUN)"

test: .venv/extra-test build
	$(PYTEST) -m "not slow and not programs"

test-slow: .venv/extra-test build
	$(PYTEST) -m slow

# Needs the Debian packages that docs/contributing.md lists.
test-programs: .venv/extra-test build
	$(BIN)/pytest -m programs

bench: .venv/extra-test build
	$(BIN)/pytest benchmarks --benchmark-quiet --timeout 0

figures: .venv/extra-test .venv/extra-peers build
	$(BIN)/python benchmarks/figures.py $(SECTIONS)

# Needs no .venv and no network: it builds with what $(PYTHON) has.
gpu:
	$(PYTHON) benchmarks/gpu.py

lint: .venv/extra-test .venv/extra-lint build
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/stubtest pymcts._core --mypy-config-file pyproject.toml --allowlist .ci/stubtest.txt
	$(BIN)/clang-format --dry-run --Werror $(CPP)

tidy: .venv/extra-lint build
	printf '%s\n' $(filter %.cpp,$(CPP)) | xargs -P $(JOBS) -I FILE $(BIN)/clang-tidy --quiet FILE -- \
		-std=c++20 -Isrc/cpp -Isrc/cpp/include $$($(BIN)/python -m pybind11 --includes | sed 's/-I/-isystem /g')

format: .venv/extra-lint
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CPP)

sanitize: .venv/tools
	for kind in thread address,undefined; do \
		folder=build/$${kind%,*}; \
		cmake -S . -B $$folder -G Ninja -DPYMCTS_SANITIZE=$$kind && \
		cmake --build $$folder -j $(JOBS) && $$folder/core_test || exit 1; \
	done

sdist: .venv/tools
	$(BIN)/pyproject-build --sdist --no-isolation --outdir $(DIST)

wheel: .venv/tools
	$(BIN)/pip wheel --quiet --no-deps --no-build-isolation $(SETTINGS) --wheel-dir $(DIST) .

build: .venv/built

.venv/tools: constraints.txt
	$(SAY) "Making .venv, with the build tools"
	@$(PYTHON) -m venv .venv
	@$(PIP) --quiet scikit-build-core pybind11 cmake ninja build
	@touch $@

.venv/dependencies: .venv/tools pyproject.toml
	$(SAY) "Installing torch and the other dependencies"
	@$(BIN)/python -c "$(DEPENDENCIES)" > $@.txt
	@$(PIP) --requirement $@.txt
	@touch $@

.venv/built: .venv/dependencies CMakeLists.txt $(filter src/% bindings/%,$(CPP))
	$(SAY) "Compiling the engine, which takes a minute or two the first time"
	@$(INSTALL) --verbose --no-deps --editable .
	@touch $@

.venv/extra-%: .venv/dependencies | .venv/built
	$(SAY) "Installing the extra '$*'"
	@$(INSTALL) --quiet --editable '.[$*]'
	@touch $@
