#!/usr/bin/env bash
# Runs fuzz targets one after another, and fails if any finds something.
#
#   scripts/fuzz.sh [SECONDS [TARGET...]]       by default 900 seconds each of npy, engine, nnef, onnx and request
set -euo pipefail
cd "$(dirname "$0")/../build/fuzz"

# Recording a long stack for each allocation, and faking stack frames, would take much of the time.
export ASAN_OPTIONS=malloc_context_size=4:detect_stack_use_after_return=0

seconds=${1:-900}
targets=("${@:2}")
((${#targets[@]})) || targets=(npy engine nnef onnx request)

for target in "${targets[@]}"; do
  rm -rf "findings/$target"
  mkdir -p "corpus/$target" "findings/$target"
  # A finding ends the process, and the next goes on from the corpus. The limits on memory leave room for what
  # docs/limits.md allows. Mutations that are piled deep seldom leave a valid model.
  end=$((SECONDS + seconds))
  while ((SECONDS < end)); do
    "tests/fuzz/fuzz_$target" "corpus/$target" "seeds/$target" -max_total_time=$((end - SECONDS)) -max_len=16384 \
      -timeout=60 -report_slow_units=60 -malloc_limit_mb=1100 -rss_limit_mb=3000 -mutate_depth=2 -entropic=0 \
      -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix="findings/$target/" || true
  done
done

found=$(find "${targets[@]/#/$PWD/findings/}" -type f)
[[ -z $found ]] || { printf 'To see a report, give one of these to its target:\n%s\n' "$found"; exit 1; }
echo "Nothing was found."
