#!/usr/bin/env bash
# The service's tests start, kill and restart Redis servers of their own, on free loopback ports.
# They also run the documentation's curl lines, make a certificate, and install from a git URL.
set -euo pipefail
missing=()
for program in redis-server curl openssl git; do
  command -v "$program" >/dev/null || missing+=("$program")
done
if [ ${#missing[@]} -gt 0 ]; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
fi
