#!/usr/bin/env bash
# The newest Triton that the hook supports, in an environment of its own. Tests put it in front of
# .venv's Triton on a child process's path.
set -euo pipefail
cd "$(dirname "$0")/../.."
uv=$(command -v uv || echo .tools/uv/bin/uv)
[ -x .venv-triton39/bin/python ] || "$uv" venv -q .venv-triton39 --python .venv/bin/python
"$uv" pip install -q --python .venv-triton39/bin/python --no-deps triton==3.9.0
