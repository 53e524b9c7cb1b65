#!/usr/bin/env bash
# The lowest versions that pyproject.toml allows, for `make test-lowest`.
set -euo pipefail
cd "$(dirname "$0")/../.."
uv=$(command -v uv || echo .tools/uv/bin/uv)
[ -x .venv-lowest/bin/python ] || "$uv" venv -q .venv-lowest --python .venv/bin/python
tools=(absl-py flatbuffers pebble playwright hypothesis pytest pytest-xdist schemathesis jaxlib)
"$uv" pip install -q --python .venv-lowest/bin/python --compile-bytecode \
  --resolution lowest-direct -e '.[cluster,jax,triton]' \
  $(printf '^%s==\n' "${tools[@]}" | grep -f - requirements.txt)
bash .ci/setup/pycute.sh .venv-lowest || echo ".ci/setup/pycute.sh failed: its tests will skip" >&2
