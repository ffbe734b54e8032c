# Every target sets up what it needs in .venv. Another interpreter: make test PYTHON=python3.13
PYTHON ?= python3
# How many more processes share the tests: make test WORKERS=2
WORKERS ?= 0
BIN := .venv/bin

.PHONY: demo serve test lint docs check-install picture bounds

demo: .venv/installed
	$(BIN)/slatebandit replay --slots 5 --report report.html

serve: .venv/installed
	$(BIN)/slatebandit serve --demo

test: .venv/installed-dev
	$(BIN)/pytest -rfEs --numprocesses=$(WORKERS) --dist=loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict --quiet

check-install: .venv/installed-dev
	$(BIN)/python scripts/check_install.py

picture: .venv/installed
	$(BIN)/python scripts/replay_picture.py

bounds: .venv/installed
	$(BIN)/python benchmarks/bounds.py

# A stamp is written last, so a set-up that was cut short runs again.
.venv/created:
	$(PYTHON) -m venv .venv
	touch $@

.venv/installed: pyproject.toml .venv/created
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: pyproject.toml .venv/created
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch .venv/installed $@
