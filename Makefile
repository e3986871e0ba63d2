VERSION := $(shell cat .python-version)
PYTHON ?= $(shell command -v python$(VERSION) || echo python3)
BIN := .venv/bin
PINNED := import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(VERSION)")

.PHONY: run test test-installs bench reference lab notebooks

run: .venv/has-run
	$(BIN)/weightbook run $(ARGS)

test: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

test-installs: .venv/has-test
	$(BIN)/pytest -m install $(ARGS)

bench: .venv/has-run
	$(BIN)/python benchmarks/breadth.py $(ARGS)

reference: .venv/has-gpt2
	$(BIN)/weightbook fetch
	$(BIN)/weightbook fetch gpt2
	$(BIN)/weightbook run $(ARGS) --profile full --data published --out outputs/runs/full
	$(BIN)/python scripts/sync_reference.py outputs/runs/full $(ARGS)

lab: .venv/has-lab
	$(BIN)/jupyter lab notebooks $(ARGS)

notebooks: .venv/has-test
	$(BIN)/python scripts/sync_notebooks.py
	$(BIN)/ruff format notebooks

# Runs before every install, so that a Python without wheels for the pins never makes a .venv, and none that it made is used.
.PHONY: environment
environment:
	@$(BIN)/python -c '$(PINNED)' 2>/dev/null && exit; \
	$(PYTHON) -c '$(PINNED)' || { echo "The tested versions need Python $(VERSION): install it, or give its path as PYTHON="; exit 1; }; \
	$(PYTHON) -m venv --clear .venv

# One install for each target: the package, the extra of that name, and the tested versions.
.venv/has-%: pyproject.toml constraints.txt | environment
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".$(if $(filter run,$*),,[$*])"
	touch $@
