PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL := "$(BIN)/python" -m pip install --quiet --no-compile --constraint constraints.txt --editable
# Compiles bytecode faster than pip: it uses all cores and skips the test suites of the libraries.
COMPILE := "$(BIN)/python" -m compileall -qq -j 0 -x 'site-packages/.*/tests/' $(VENV)/lib streams models || true
SOURCES := pyproject.toml constraints.txt
KERNEL_SOURCES := $(shell grep -rlE --include='*.py' 'numba|jitable' streams models)
# Each job of `make test` starts a separate Kafka and InfluxDB, and is mostly I/O-bound.
JOBS ?= 4
PYTEST := PATH="$(BIN):$$PATH" OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 "$(BIN)/python" -m pytest

.PHONY: demo plant install quick test lint benchmarks up

demo: install ## Score a simulated plant, and write judder-demo.html
	"$(BIN)/judder" demo

plant: install ## Run all services on a simulated plant, without Docker, until Ctrl-C
	@PATH="$(BIN):$$PATH" exec deploy/plant

install: $(VENV)/installed $(VENV)/kernels ## Install the judder command in .venv/bin

quick: lint ## Run the linters and the tests that are marked neither server nor slow
	$(PYTEST) -n logical --maxprocesses $(JOBS) -m "not server and not slow"

test: lint ## Run the linters and all tests
	tests/install-programs "$(BIN)"
	@# Otherwise each job would compile the same kernels, within the timeouts of its first tests.
	"$(BIN)/python" deploy/compile_kernels.py
	$(PYTEST) -n $(JOBS) --durations 10

lint: $(VENV)/installed-dev $(VENV)/kernels
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache

benchmarks: $(VENV)/installed-dev $(VENV)/kernels ## Measure speed and memory against reference implementations
	"$(BIN)/python" -m benchmarks

up: ## Start all services in containers; `make up DEMO=1` also runs a simulated plant
	deploy/up $(if $(DEMO),--demo)

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("Judder requires Python 3.14 or newer. Run: make PYTHON=/path/to/python")'
	$(PYTHON) -m venv $(VENV)

# numba's cache does not notice a change in a kernel that is called from another file.
$(VENV)/kernels: $(KERNEL_SOURCES) | $(VENV)/pyvenv.cfg
	@find streams models -name '*.nb[ic]' -delete
	@touch $@

$(VENV)/installed: $(SOURCES) | $(VENV)/pyvenv.cfg
	@echo "Installing Judder into $(VENV). This takes a minute or two."
	$(INSTALL) .
	@$(COMPILE)
	@touch $@

$(VENV)/installed-dev: $(SOURCES) | $(VENV)/pyvenv.cfg
	@echo "Installing Judder and its development tools into $(VENV). This takes a minute or two."
	$(INSTALL) '.[dev]'
	@$(COMPILE)
	@touch $@ $(VENV)/installed
