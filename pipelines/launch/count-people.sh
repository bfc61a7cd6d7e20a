#!/usr/bin/env bash
# Counts people into and out of zones and across lines.
# Usage: count-people.sh DETECTOR SOURCE ZONES.toml [OUT.mp4] [PROPERTY=VALUE...]
# shellcheck source=pipelines/launch/common.sh
source "$(dirname "$0")/common.sh"

parse 3 4 "$@"
end_with "${operands[3]:-}"
launch sluicesrc "$(property uri "${operands[1]}")" \
  ! sluicedetect "$(property model "${operands[0]}")" classes=person "${settings[@]}" \
  ! sluicetrack ! sluicezones "$(property config "${operands[2]}")" ! sluicepublish ! "${ending[@]}"
