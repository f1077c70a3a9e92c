#!/usr/bin/env bash
# Usage: pipe_to_ffmpeg.sh IN OUT
# Takes IN to 60 fps through vspipe and ffmpeg, with its sound, tags and chapters.
set -euo pipefail # Without pipefail, a failed script gives a short file and exit status 0.
in=$1 out=$2

# Y4M carries no colour tags, pixel shape or timecode, so they are read from the source.
tag() {
  ffprobe -v error -select_streams "$1" -show_entries "$2" -of default=nw=1:nk=1 "file:$in" |
    sed -n -E '/^(unknown|reserved|N\/A|0:1|gbr)$/d; p; q'
}
tags=()
for name in color_space:colorspace color_primaries:color_primaries color_transfer:color_trc color_range:color_range; do
  value=$(tag v:0 "stream=${name%:*}")
  # ffprobe and ffmpeg spell these two curves differently.
  [[ $name == *trc ]] && value=${value/#bt470m/gamma22} value=${value/#bt470bg/gamma28}
  [ -z "$value" ] || tags+=("-${name#*:}" "$value")
done
shape=$(tag v:0 stream=sample_aspect_ratio)
timecode=$(tag v:0 stream_tags=timecode:format_tags=timecode)
if [ -n "$timecode" ]; then # Its last field counts frames.
  rate=$(tag v:0 stream=r_frame_rate)
  frames=$((10#${timecode##*[:;]} * 60 / ((${rate%/*} + ${rate#*/} / 2) / ${rate#*/})))
  tags+=(-timecode "${timecode:0:8}:$(printf %02d $frames)")
fi
# Only Matroska holds any sound as it is.
sound=(-c:a aac -b:a 256k)
[[ $out == *.mkv || $(tag a:0 stream=codec_name) == aac ]] && sound=(-c:a copy)

shape=${shape:-1}
vspipe -c y4m --arg "source=$in" "$(dirname "$0")/to_60fps.vpy" - |
  ffmpeg -n -v error -i - -i "file:$in" -map 0:v -map '1:a?' -map_metadata 1 -map_chapters 1 \
    "${sound[@]}" -c:v libx264 -crf 16 -vf "setsar=${shape/:/\/}:max=65535" "${tags[@]}" "file:$out"
