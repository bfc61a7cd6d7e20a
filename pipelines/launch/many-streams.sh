#!/usr/bin/env bash
# Detects and tracks on many files or cameras with one copy of the model. They are named 1, 2, 3...
# Usage: many-streams.sh DETECTOR SOURCE... [PROPERTY=VALUE...]
# shellcheck source=pipelines/launch/common.sh
source "$(dirname "$0")/common.sh"

parse 2 1000 "$@"
line=()
for ((index = 1; index < ${#operands[@]}; index++)); do
  line+=(sluicesrc "$(property uri "${operands[index]}")" "stream=$index"
    ! sluicedetect "$(property model "${operands[0]}")" "${settings[@]}" ! sluicetrack ! sluicepublish ! fakesink)
done
launch "${line[@]}"
