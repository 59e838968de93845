# Each target makes the virtual environment that it needs. Only Python 3.11+ and make are required.
PYTHON ?= python3
PYTEST_ARGS ?=

.PHONY: demo test lint install-check reference

demo: .venv/installed
	.venv/bin/gxgscan demo --out demo --force

test: .venv-dev/installed
	.venv-dev/bin/pytest $(PYTEST_ARGS)

lint: .venv-dev/installed
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy
	.venv-dev/bin/lint-imports

install-check:
	PYTHON=$(PYTHON) .ci/install-check

reference: .venv-dev/installed
	.venv-dev/bin/python -m tests.manual.reference

.venv/installed: TARGET = .
.venv-dev/installed: TARGET = .[dev]
.venv/installed .venv-dev/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e "$(TARGET)"
	touch $@
