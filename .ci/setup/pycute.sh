#!/usr/bin/env bash
# pycute is the tests' second opinion on CuTe's algebra. It needs none of its package's dependencies.
set -euo pipefail
cd "$(dirname "$0")/../.."
uv=$(command -v uv || echo .tools/uv/bin/uv)
"$uv" pip install -q --python "${1:-.venv}/bin/python" --no-deps nvidia-cutlass==4.2.0.0
