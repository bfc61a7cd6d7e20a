#!/bin/bash
# Usage: fingerprint.sh SOURCE_ROOT OUTPUT
# Writes digests of the sources that decide what a compiled program means: one for the core and one for each
# device, so that a cached program is used only while both are unchanged. OUTPUT is touched only if it changes.
set -euo pipefail
export LC_ALL=C

digest() { find "$@" -type f | sort | xargs sha256sum | sha256sum | cut -c1-32; }

# The digest of these folders of devices/, and of all others that they include, directly or not.
digest_with_includes() {
  local all
  mapfile -t all < <({ printf '%s\n' "$@" && grep -rhoP '^#include "\Kdevices/\w+(?=/)' "$@"; } | sort -u)
  if ((${#all[@]} == $#)); then digest "$@"; else digest_with_includes "${all[@]}"; fi
}

table=$(
  cd "$1"
  echo "{\"core\", \"$(digest core/{base,graph,frame,import,program,compiler} core/runtime/{model,weights}*)\"},"
  for folder in devices/*/; do echo "{\"${folder%/}\", \"$(digest_with_includes "${folder%/}")\"},"; done
)
[[ -f $2 && $(<"$2") == "$table" ]] || echo "$table" >"$2"
