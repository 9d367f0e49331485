// Which kernels run. An emulated processor that hid an instruction would pass every other test on the next
// best.
#include <gtest/gtest.h>

#include <cstdlib>

#include "backends/cpu/gemm/kernels/narrow.hpp"
#include "backends/cpu/int8/kernels/int8.hpp"
#include "backends/cpu/simd/targets.hpp"

namespace planish::cpu {
namespace {

TEST(FastKernels, AreThoseExpected) {
  const char* const expected = std::getenv("PLANISH_TEST_KERNELS");
  if (expected == nullptr) GTEST_SKIP() << "PLANISH_TEST_KERNELS is not set";
  std::string chosen(to_string(active_isa()));
  if (integer_gemm_kernels().any.gathered_bytes == 1) chosen += "+int8";
  if (bf16_kernels().dot != nullptr) chosen += "+bf16";
  if (integer_gemm_kernels().matrix.multiply != nullptr) chosen += "+smmla";
  if (bf16_kernels().matrix != nullptr) chosen += "+bfmmla";
  EXPECT_EQ(chosen, expected);
}

}  // namespace
}  // namespace planish::cpu
