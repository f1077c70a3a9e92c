#!/usr/bin/env bash
# Usage: pipe_to_ffmpeg.sh IN OUT
# Takes IN to 60 fps through vspipe and ffmpeg, and copies its sound, tags and chapters.
# Y4M carries no colour tags or pixel shape. These are the sample's: substitute your source's.
set -euo pipefail # Without pipefail, a failed script gives a short file and exit status 0.
vspipe -c y4m --arg "source=$1" "$(dirname "$0")/to_60fps.vpy" - |
  ffmpeg -n -v error -i - -i "file:$1" -map 0:v -map '1:a?' -map_metadata 1 -map_chapters 1 \
    -c copy -c:v libx264 -crf 16 -vf setsar=1 \
    -colorspace bt709 -color_primaries bt709 -color_trc bt709 -color_range tv "file:$2"
