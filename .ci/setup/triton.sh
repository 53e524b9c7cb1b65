#!/usr/bin/env bash
# The other Tritons that the hook supports, each in an environment of its own. Tests put one in
# front of .venv's Triton on a child process's path.
set -euo pipefail
cd "$(dirname "$0")/../.."
uv=$(command -v uv || echo .tools/uv/bin/uv)
status=0
for version in 3.7.1 3.8.0 3.9.0; do
  venv=.venv-triton3${version:2:1}
  [ -x $venv/bin/python ] || "$uv" venv -q $venv --python .venv/bin/python
  "$uv" pip install -q --python $venv/bin/python --no-deps "triton==$version" || status=1
done
exit $status
