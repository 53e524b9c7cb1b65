#!/usr/bin/env bash
# jaxlib 0.8.1 is the last release that holds Mosaic's layout passes. The TPU tests run them in a
# child process, which needs only MLIR's bindings.
set -euo pipefail
cd "$(dirname "$0")/../.."
uv=$(command -v uv || echo .tools/uv/bin/uv)
[ -x .venv-open-passes/bin/python ] || "$uv" venv -q .venv-open-passes --python .venv/bin/python
"$uv" pip install -q --python .venv-open-passes/bin/python --no-deps --constraint requirements.txt \
  numpy ml-dtypes
"$uv" pip install -q --python .venv-open-passes/bin/python --no-deps jaxlib==0.8.1
