#!/usr/bin/env bash
# Runs elman-bench on the CPU. It checks every answer itself, and fails if one is wrong.
set -euo pipefail

bench=("$1" --device cpu --threads 2 --milliseconds 1)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
trap 'echo "line $LINENO failed"' ERR

"${bench[@]}" --filter 'gru H=64 ' --filter 'V=1000 ' --filter 'tanh H=256 B=32 T=64 I=64' --out "$folder"
for suite in small loss steps; do
  grep -q "^## $suite train on cpu" "$folder/results.md"
  grep -q '<rect x=' "$folder/cpu-$suite-train.svg"
done
grep -q '"ratio"' "$folder/results.json"

"${bench[@]}" --cell relu --hidden 70 --batch 19 --seq-len 40 --layers 2 --bidirectional --ragged --contender elman
for cell in slstm norm_lstm norm_gru clipped_lstm; do
  "${bench[@]}" --cell "$cell" --hidden 24 --groups 3 --batch 5 --seq-len 9 --layers 2 --bidirectional --ragged
done
"${bench[@]}" --suite heads --rehearse
[[ $("${bench[@]}" --suite deepbench --pass train --list | grep -c ' H=') == 53 ]]
[[ $("${bench[@]}" --filter nothing 2>&1 || echo " status $?") == *"no shape matches"*"status 1" ]]

# A rehearsal says what it is in every file, and on every line of a record.
"${bench[@]}" --suite workloads --rehearse --out "$folder/rehearsal" --record "$folder/lines"
grep -q '^## REHEARSAL of workloads train' "$folder/rehearsal/results.md"
grep -q 'REHEARSAL' "$folder/rehearsal/cpu-workloads-train.svg"
grep -q '^{"type":"suite","rehearsal":true,"suite":"workloads","rows":18}$' "$folder/lines"
[[ $(grep -c '^{"type":"row","rehearsal":true,.*"ratio"' "$folder/lines") == 18 && $(wc -l <"$folder/lines") == 20 ]]
[[ $("${bench[@]}" --filter gru --record "$folder/lines" 2>&1 || true) == *"--record takes no --filter"* ]]
