// Every entry of the list of micro-kernels, whether or not a model would choose it on this processor.
#include <gtest/gtest.h>

#include "base/convert.hpp"
#include "support/sample_layer.hpp"

namespace planish {
namespace {

TEST(FastKernels, EveryMicroKernelGivesExactSums) {
  // Single rows, partial tiles and panels, and depths that are odd or take several slices.
  const std::vector<std::array<int64_t, 3>> sizes{
      {1, 1, 1},     {1, 200, 96},   {2, 17, 33},   {4, 64, 1100},  {7, 24, 64},   {13, 5, 7},
      {9, 70, 1100}, {100, 130, 65}, {32, 256, 96}, {37, 272, 600}, {61, 304, 104}};
  for (const cpu::MicroKernel& kernel : cpu::micro_kernels()) {
    int runs = 0;
    for (const auto& [m, n, k] : sizes) {
      testing::SampleLayer layer(kernel, m, n, k);
      if (!layer.is_bound()) continue;
      ++runs;
      EXPECT_EQ(to_doubles(layer.run()), to_doubles(layer.expected()))
          << kernel.name << " on " << m << " x " << n << " x " << k;
    }
    EXPECT_GE(runs, 3) << kernel.name;
  }
}

TEST(FastKernels, EveryFormatHasAKernelForAnyProblem) {
  std::map<std::string_view, const cpu::MicroKernel*> last_of_format;
  for (const cpu::MicroKernel& kernel : cpu::micro_kernels()) last_of_format[kernel.format->name] = &kernel;
  for (const auto& [format, kernel] : last_of_format) EXPECT_EQ(kernel->suits, nullptr) << format;
}

}  // namespace
}  // namespace planish
