# Needs only Python 3.11 or newer. Everything else goes into .venv.
PYTHON ?= $(shell for name in python3 python3.11 python3.12 python3.13 python3.14 python; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin
# More than a small machine has cores, since the tests of services often wait.
WORKERS ?= 3
# Decides the order of the tests.
SEED ?= 1
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt
PYTEST := $(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder --randomly-seed $(SEED)

# pip compiles nothing, so each module is compiled once, when it is first imported.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-postgres lint bots constraints

# Serve the demo, with the gateway 100 ports above it. For others: make run PORT=8001 GATEWAY_PORT=9000
PORT ?= 8000
GATEWAY_PORT ?= $(shell expr $(PORT) + 100)
run: .venv/has-product
	@$(BIN)/ctxadmin serve --demo --port $(PORT) --gateway-port $(GATEWAY_PORT)

# For some of the tests: make test ARGS="-k budget"
test: .venv/has-test
	$(PYTEST) $(ARGS)

# Those that use the test database, on a PostgreSQL server that is started for the run.
test-postgres: .venv/has-test
	$(BIN)/python -m tests.support.postgres $(PYTEST) -m "database and not services" $(ARGS)

lint: .venv/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	DJANGO_SETTINGS_MODULE=tests.settings $(BIN)/python manage.py makemigrations --check --dry-run

# The real bots' libraries in tests/bots, and the sign-in provider in tests/provider. It needs Node.js 20 or newer.
bots: .venv/has-bots tests/bots/node_modules tests/bots/vercel7/node_modules tests/provider/node_modules

tests/%/node_modules: tests/%/package.json
	cd tests/$* && npm install --silent
	@touch $@

# Pin the newest versions that pyproject.toml allows.
constraints: $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --upgrade \
		--no-header --no-annotate --quiet --output-file constraints.txt

$(BIN)/python:
	$(if $(PYTHON),,$(error ctxadmin needs Python 3.11 or newer. Name one with PYTHON=/path/to/python))
	$(PYTHON) -m venv .venv

.venv/has-product: EXTRAS :=
.venv/has-test: EXTRAS := [test]
.venv/has-lint: EXTRAS := [test,lint,semantic]
.venv/has-bots: EXTRAS := [test,lint,semantic,bots]
.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv, which takes a minute or two the first time."
	@$(INSTALL) --editable '.$(EXTRAS)'
	@touch $@ .venv/has-product $(if $(EXTRAS),.venv/has-test) $(if $(findstring lint,$(EXTRAS)),.venv/has-lint)
