VENV := .venv
BIN := $(VENV)/bin
# mypy and import-linter need the checkout under the name `tilesat`.
NAMED := .tools/named
UV := $(or $(shell command -v uv),.tools/uv/bin/uv)

# The tests start hundreds of interpreters, each of which would compile tilesat again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest lint requirements

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py

test: $(VENV)/.installed
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

test-lowest: $(VENV)/.installed
	bash .ci/setup/lowest.sh
	.venv-lowest/bin/pytest -n 2 --dist loadfile $(ARGS)

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p $(NAMED)/tilesat
	for name in __init__.py solver encoders service clients; do \
		ln -sfn ../../../$$name $(NAMED)/tilesat/$$name; done
	cd $(NAMED) && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p tilesat
	cd $(NAMED) && ../../$(BIN)/lint-imports --config ../../pyproject.toml

requirements: | $(UV)
	$(UV) pip compile -q --universal --python-version 3.12 --no-header --no-annotate pyproject.toml \
		--extra cluster --group dev -o requirements.txt

$(VENV)/.installed: requirements.txt pyproject.toml | $(UV)
	test -x $(BIN)/python || $(UV) venv -q $(VENV) \
		--python $(or $(lastword $(wildcard $(HOME)/.pyenv/versions/3.12*/bin/python)),3.12)
	$(UV) pip install -q --python $(BIN)/python --compile-bytecode -r requirements.txt -e .
	touch $@

.tools/uv/bin/uv:
	cd / && python3 -m venv $(CURDIR)/.tools/uv
	.tools/uv/bin/pip install -q uv
