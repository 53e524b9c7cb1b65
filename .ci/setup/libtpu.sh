#!/usr/bin/env bash
# libtpu gets an environment of its own, so that a plain `import jax` in a test never loads it.
set -euo pipefail
cd "$(dirname "$0")/../.."
uv=$(command -v uv || echo .tools/uv/bin/uv)

[ -x .venv-tpu/bin/python ] || "$uv" venv -q .venv-tpu --python .venv/bin/python
"$uv" pip install -q --python .venv-tpu/bin/python --compile-bytecode \
  --constraint requirements.txt absl-py -e '.[jax,tpu]'
