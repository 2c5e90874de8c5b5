#!/usr/bin/env bash
# usage: tools/retrain_default.sh CORPUS WORK_DIRECTORY
# Trains models/default.npz on CORPUS/train and CORPUS/rooms/train. Sound that an earlier run gathered or
# synthesised into WORK_DIRECTORY is used again, and interrupted training resumes.
set -euo pipefail
corpus=${1:?give the corpus directory} work=${2:?give a directory for the gathered and synthesised sound}
split=(--hold-out 0.1 --seed 0)  # shared, so that no validation speaker's voice is synthesised

mkdir -p "$work"
{ [[ -d $work/gathered ]] || rtclf-tools gather --out "$work/gathered"; } &
[[ -d $work/synthetic ]] || rtclf-tools synthesize "$corpus/train" "${split[@]}" --out "$work/synthetic"
wait $!
rtclf-tools train "$corpus/train" --also "$work/gathered" --also "$work/synthetic" "${split[@]}" \
    --rooms "$corpus/rooms/train" --steps 85000 --max-bytes 80000 --max-multiply-adds 5100000 \
    --out "$(dirname "$0")/../models/default.npz"
