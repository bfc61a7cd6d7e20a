#!/usr/bin/env bash
# Writes a copy of a video, without sound, in which the class 'background' is blurred.
# Usage: blur-background.sh SEGMENTER SOURCE OUT.mp4 [PROPERTY=VALUE...]
# shellcheck source=pipelines/launch/common.sh
source "$(dirname "$0")/common.sh"

parse 3 3 "$@"
end_with "${operands[2]}" blur=background draw=none
launch sluicesrc "$(property uri "${operands[1]}")" \
  ! sluicesegment "$(property model "${operands[0]}")" "${settings[@]}" ! "${ending[@]}"
