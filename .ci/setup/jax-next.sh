#!/usr/bin/env bash
# The newest JAX that the hook supports, in an environment of its own.
set -euo pipefail
cd "$(dirname "$0")/../.."
uv=$(command -v uv || echo .tools/uv/bin/uv)
[ -x .venv-jax-next/bin/python ] || "$uv" venv -q .venv-jax-next --python .venv/bin/python
"$uv" pip install -q --python .venv-jax-next/bin/python --compile-bytecode \
  --constraint <(grep -v '^jax' requirements.txt) \
  jax==0.12.2 absl-py flatbuffers hypothesis pytest pytest-xdist -e .
