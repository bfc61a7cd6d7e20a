#!/bin/sh
# Usage: fingerprint.sh SOURCE_ROOT OUTPUT
# Writes a digest of the sources that decide what a compiled program means, so that a program cached by
# one build never runs on another. OUTPUT is touched only when the digest changes.
set -eu
digest=$(cd "$1" && find core/base core/graph core/frame core/import core/program core/compiler devices -type f |
  LC_ALL=C sort | xargs sha256sum | sha256sum | cut -c1-32)
line="#define SLUICE_FINGERPRINT \"$digest\""
[ -f "$2" ] && [ "$(cat "$2")" = "$line" ] || echo "$line" >"$2"
