# Everything is installed into .venv. Choose its Python with `make lab PYTHON=python3.12`.
PYTHON ?= python3
WORK ?= explorer-notebooks

INSTALLED := .venv/.installed
REQUIREMENTS := --constraint constraints.txt --editable '.[dev]'

# Without bytecode, every new process spends seconds compiling sympy.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: lab test lint install constraints

# The lab works on copies that git ignores, so saving never changes the tested notebooks.
lab: $(INSTALLED) explorer-notebooks/.gitignore
	.venv/bin/explorer lab $(LAB_FLAGS) "$(WORK)"

explorer-notebooks/.gitignore:
	mkdir -p $(@D) && echo '*' > $@

# A notebook's cells share a kernel, so a file stays in one worker.
test: $(INSTALLED)
	.venv/bin/pytest --numprocesses logical --maxprocesses 4 --dist loadfile $(PYTEST_FLAGS)

lint: $(INSTALLED)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

install: $(INSTALLED)

# uv is many times faster than pip, but only pip reads a site's pip.conf.
$(INSTALLED): pyproject.toml constraints.txt | .venv/bin/pip
	.venv/bin/python -m pip install --quiet --constraint constraints.txt uv
	.venv/bin/uv pip install --quiet --python .venv/bin/python $(REQUIREMENTS) \
		|| .venv/bin/python -m pip install $(REQUIREMENTS)
	touch $@

.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

# Pins whatever pyproject.toml has gained, and keeps the other pins.
constraints:
	.venv/bin/uv pip compile pyproject.toml --quiet --extra dev --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make constraints' --output-file constraints.txt
