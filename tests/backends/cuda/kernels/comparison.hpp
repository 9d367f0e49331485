// Whole graphs, lowered and bound, against the reference kernels. They run on the module that the program
// finds: the emulated one, or the real one if there is a GPU.
#pragma once

#include <gtest/gtest.h>

#include "runtime/backend.hpp"

namespace planish::testing {

/// The CUDA backend, behind a `ChoosyGpu`.
const Backend& gpu_backend();

struct Case {
  std::string formula;
  /// At batch 3 and fp32, each step's kernel; a CPU's has a star. Empty: any, so long as all are the GPU's.
  std::string steps{};
};

struct Setting {
  LowerOptions options{};
  double tolerance = 2e-5;
  bool has_special_values = false;
};

struct Comparison {
  /// Empty if all agrees.
  std::string mismatch;
  /// As in `Case`. Which library a real GPU uses is not known beforehand, so both are "library".
  std::string steps;
};

Comparison compare_with_reference(const std::string& formula, const Setting& setting = {});
void check(const Case& test, const Setting& setting = {});
/// At every precision.
void check_all(const std::vector<Case>& cases);

/// Skips its tests where there is no GPU, unless PLANISH_TEST_GPU says that there must be one.
class CudaSteps : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;
};

}  // namespace planish::testing
