VENV := .venv
BIN := $(VENV)/bin
# mypy and import-linter need the checkout under the name `tilesat`.
NAMED := .tools/named
UV := $(or $(shell command -v uv),.tools/uv/bin/uv)

# The tests start hundreds of interpreters, each of which would compile tilesat again.
unexport PYTHONDONTWRITEBYTECODE

# Every floor, every compiler and each GPU's emulator, in under a minute on two cores.
QUICK := \
	tests/clients/cli/test_check_and_why_commands.py \
	tests/clients/mosaic_tpu/test_hook.py \
	tests/clients/test_client.py \
	tests/clients/test_mosaic_gpu.py \
	tests/clients/triton/test_hook.py \
	tests/service/explain/test_check.py \
	tests/service/explain/test_conflicts.py \
	tests/service/explain/test_why.py \
	tests/service/http/test_http.py \
	tests/service/store/test_shelves.py \
	tests/encoders/ir \
	tests/encoders/mosaic_gpu/test_encoder.py \
	tests/encoders/mosaic_gpu/test_releases.py \
	tests/encoders/mosaic_tpu/test_encoder.py \
	tests/encoders/mosaic_tpu/test_recorded.py \
	tests/encoders/triton/amd/test_ops.py \
	tests/encoders/triton/ordering \
	tests/encoders/triton/test_triton_encoder.py \
	tests/solver/explain \
	tests/solver/layouts/cute/test_layout.py \
	tests/solver/layouts/test_linear.py \
	tests/solver/search

.PHONY: demo install quick test test-lowest lint requirements

demo: $(VENV)/.demo
	$(BIN)/python examples/demo.py

install: $(VENV)/.installed

quick: $(VENV)/.installed
	$(BIN)/pytest -q -n 2 --dist loadfile -p no:schemathesis \
		-m 'not (slow or redis or chromium or libtpu)' $(QUICK) $(ARGS)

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

$(VENV)/.demo: requirements.txt pyproject.toml | $(BIN)/python $(UV)
	$(UV) pip install -q --python $(BIN)/python --compile-bytecode -c requirements.txt -e '.[jax]'
	touch $@

$(VENV)/.installed: requirements.txt pyproject.toml | $(BIN)/python $(UV)
	$(UV) pip install -q --python $(BIN)/python --compile-bytecode -r requirements.txt -e .
	touch $@

$(BIN)/python: | $(UV)
	$(UV) venv -q $(VENV) \
		--python $(or $(lastword $(wildcard $(HOME)/.pyenv/versions/3.12*/bin/python)),3.12)

.tools/uv/bin/uv:
	cd / && python3 -m venv $(CURDIR)/.tools/uv
	.tools/uv/bin/pip install -q uv
