#!/usr/bin/env bash
# The kernels' tests on each x86 processor that has kernels of its own: make test-avx512.
#
#   tests/avx512/run.sh ROOT PLANISH_TESTS [FILTER]
set -euo pipefail
root=$1 tests=$2 filter=${3-}

# A Bochs model, the kernels that must be chosen on it, and the tests that reach them.
run() {
  echo "$2 on $1"
  "$(dirname "$0")/bochs.sh" "$root" "$1" "$tests" \
    "PLANISH_TEST_KERNELS=$2 /bin/planish_tests --gtest_color=no --gtest_filter='FastKernels.AreThoseExpected:${filter:-$3}'"
}

run sapphire_rapids avx512+int8+bf16 'FastKernels.*:NarrowWeights*:PairedGemm.*'
run corei7_skylake_x avx512 'FastKernels.Integer*:NarrowWeights/Precision.Dense/1'
run arrow_lake avx2+int8 'FastKernels.Integer*'
