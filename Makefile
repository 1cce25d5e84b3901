PYTHON ?= python3
VENV := $(CURDIR)/.venv
export PATH := $(VENV)/bin:$(PATH)
INSTALL := .venv/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: accuracy bench bench-rspamd compiled demo install test test-all lint redis pins

demo: install
	.venv/bin/smsfilter demo $(FILE)

install: .venv/installed redis

test: compiled redis
	.venv/bin/pytest -n 3 -m 'not slow' $(ARGS)

# `test-all` also runs the tests that `test` leaves out: the long-running, failover and installation
# tests, and those that need a browser or the public corpora.
test-all: compiled redis
	.venv/bin/pytest -n 2 $(ARGS)

# `compiled` builds the bytecode and the numba code once, so that each process that the tests start
# does not have to compile them again.
compiled: .venv/dev-installed
	.venv/bin/python -m compileall -q src/smsfilter/*/
	.venv/bin/smsfilter worker --compile-only

lint: .venv/dev-installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/lint-imports --no-logo
	.venv/bin/mypy

bench: .venv/bench-installed redis
	.venv/bin/python benchmarks/throughput.py
	.venv/bin/python benchmarks/latency.py
	.venv/bin/python benchmarks/commands.py
	.venv/bin/python benchmarks/scaling.py
	.venv/bin/python benchmarks/http_load.py
	.venv/bin/python benchmarks/smpp_load.py
	.venv/bin/python benchmarks/costly_texts.py
	.venv/bin/python benchmarks/rules.py
	.venv/bin/python benchmarks/records.py

# `bench-rspamd` compares smsfilter with Rspamd. It needs Debian or Ubuntu, and installs the system
# libraries that Rspamd depends on.
bench-rspamd: compiled redis
	scripts/install-rspamd "$(VENV)"
	.venv/bin/python benchmarks/against_rspamd.py

accuracy: .venv/bench-installed
	.venv/bin/python benchmarks/accuracy.py
	.venv/bin/python benchmarks/blocking.py
	.venv/bin/python benchmarks/day.py
	.venv/bin/python benchmarks/aggregator.py

redis: | .venv/bin/python
	@scripts/install-redis "$(VENV)"

# `pins` writes constraints.txt with the newest dependency versions that pyproject.toml allows, for
# every platform. It needs the `uv` tool.
pins:
	uv pip compile --quiet --universal --all-extras --python-version 3.11 --no-header --no-annotate \
		pyproject.toml -o constraints.txt

.venv/bin/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "smsfilter needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/installed: pyproject.toml constraints.txt | .venv/bin/python
	$(INSTALL) -e '.[parquet,study]'
	@touch $@

.venv/dev-installed: pyproject.toml constraints.txt | .venv/bin/python
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/installed

.venv/bench-installed: .venv/dev-installed
	$(INSTALL) -e '.[bench]'
	@touch $@
