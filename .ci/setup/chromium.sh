#!/usr/bin/env bash
# The dashboard's tests drive Debian's own Chromium, so Playwright downloads no browser.
set -euo pipefail
if ! command -v chromium >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    chromium fonts-dejavu-core
fi
