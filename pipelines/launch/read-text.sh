#!/usr/bin/env bash
# Finds objects that hold one line of text, such as number plates, tracks them and reads them.
# Usage: read-text.sh DETECTOR CLASS READER SOURCE [OUT.mp4] [PROPERTY=VALUE...]
# shellcheck source=pipelines/launch/common.sh
source "$(dirname "$0")/common.sh"

parse 4 5 "$@"
end_with "${operands[4]:-}"
launch sluicesrc "$(property uri "${operands[3]}")" \
  ! sluicedetect "$(property model "${operands[0]}")" "$(property classes "${operands[1]}")" "${settings[@]}" \
  ! sluicetrack \
  ! sluiceclassify "$(property model "${operands[2]}")" "$(property object-class "${operands[1]}")" \
  reclassify-interval=10 ! sluicepublish ! "${ending[@]}"
