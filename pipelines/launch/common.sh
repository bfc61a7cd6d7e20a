# shellcheck shell=bash disable=SC2034
# Shared by the pipelines in this folder, which source it. Each one's second and third lines are its help.
set -euo pipefail

# parse LEAST MOST ARGUMENT...: NAME=VALUE goes to `settings`, for the first model; the rest to `operands`.
parse() {
  local least=$1 most=$2 word
  shift 2
  settings=() operands=()
  for word in "$@"; do
    if [[ $word =~ ^([a-z][a-z-]*)=(.*) ]]; then
      settings+=("$(property "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}")")
    else
      operands+=("$word")
    fi
  done
  ((${#operands[@]} < least || ${#operands[@]} > most)) || return 0
  sed -n '2,3s/^# //p' "$0" >&2
  exit 2
}

# As gst-launch-1.0 reads it, whatever spaces, quotes or '!' the value holds.
property() {
  local text=${2//\\/\\\\}
  printf '%s="%s"' "$1" "${text//\"/\\\"}"
}

# Sets `ending` to the elements that write an MP4, drawn on with the given properties, or that write nothing.
end_with() {
  ending=(fakesink)
  [[ -n $1 ]] || return 0
  local operand
  for operand in "${operands[@]:0:${#operands[@]}-1}"; do
    [[ ! $operand -ef $1 ]] || { echo "$1 is an input, and would be overwritten." >&2 && exit 1; }
  done
  # H.264 as every player takes it: 4:2:0, with even sides.
  ending=(sluiceoverlay "${@:2}" ! videoconvert ! videoscale
    ! 'video/x-raw,format=I420,width=[2,16384,2],height=[2,16384,2]' ! x264enc speed-preset=veryfast tune=zerolatency
    ! mp4mux ! filesink "$(property location "$1")")
}

# Records go to standard output, and warnings to standard error. Ctrl-C finishes the files.
launch() {
  GST_DEBUG=${GST_DEBUG:-sluice:2} exec gst-launch-1.0 -q -e "$@"
}
