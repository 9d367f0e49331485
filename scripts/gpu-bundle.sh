#!/usr/bin/env bash
# Packs what a machine with a GPU needs to test and time the CUDA backend, as BUILD/planish-gpu.tar.gz.
set -euo pipefail
cd "$(dirname "$0")/.."

build=${1:?usage: $0 BUILD}
bundle=$build/planish-gpu
most_bytes=$((50 << 20))

rm -rf "$bundle"
mkdir -p "$bundle"/lib/emulated
cp bench/gpu/run.sh "$bundle/run"
cp "$build"/tests/backends/cuda/planish_{cuda,emulated}_tests "$bundle"
cp "$build/emulated/libplanish_cuda.so" "$bundle/lib/emulated"
cp "$build/libplanish_cuda.so" "$bundle/lib"
git ls-files -z -- 'bench/*.py' python/planish | xargs -0 cp --parents --target-directory "$bundle"
cp "$build"/python/bundle/_native.*.so "$bundle/python/planish"

# The C and C++ runtimes, like NVIDIA's libraries, must be that machine's own.
ldd "$bundle"/python/planish/_native.*.so "$bundle"/planish_*_tests |
  awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|cudnn|cublasLt|planish_cuda)\.so/ { print $3 }' | sort -u |
  xargs cp --dereference --target-directory "$bundle/lib"

tar --create --gzip --file "$bundle.tar.gz" --directory "$build" planish-gpu
bytes=$(stat --format=%s "$bundle.tar.gz")
echo "$bundle.tar.gz: $((bytes >> 20)) MiB. Unpack it there and start planish-gpu/run"
((bytes < most_bytes)) || { echo "That is over $((most_bytes >> 20)) MiB" >&2; exit 1; }
