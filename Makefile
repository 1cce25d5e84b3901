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

# Also the soaks, the failovers, the installs, and what needs Chromium or the public corpora.
test-all: compiled redis
	.venv/bin/pytest -n 2 $(ARGS)

# Once here, and not again in each of the processes that the tests start.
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

# It needs Debian or Ubuntu, and installs Rspamd's libraries.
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

# Pin the newest versions that pyproject.toml allows, for every platform. It needs uv.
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
