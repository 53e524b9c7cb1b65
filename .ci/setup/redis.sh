#!/usr/bin/env bash
# The cluster tests start, kill and restart servers of their own, each on a free loopback port.
set -euo pipefail
if ! command -v redis-server >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends redis-server
fi
