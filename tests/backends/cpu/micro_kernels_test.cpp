// Every entry of the list of micro-kernels, whether or not a model would choose it on this processor.
#include <gtest/gtest.h>

#include <cmath>

#include "base/convert.hpp"
#include "support/sample_layer.hpp"

namespace planish {
namespace {

TEST(FastKernels, EveryMicroKernelGivesExactSums) {
  // Single rows, partial tiles and panels, and depths that are odd or take several slices.
  const std::vector<std::array<int64_t, 3>> sizes{
      {1, 1, 1},      {1, 200, 96},  {2, 17, 33},    {4, 64, 1100},  {7, 24, 64}, {13, 5, 7},  {9, 70, 1100},
      {100, 130, 65}, {32, 256, 96}, {37, 272, 600}, {61, 304, 104}, {16, 1, 16}, {70, 1, 37}, {300, 1, 600}};
  for (const cpu::MicroKernel& kernel : cpu::micro_kernels()) {
    int runs = 0;
    for (const auto& [m, n, k] : sizes) {
      testing::SampleLayer layer(kernel, m, n, k);
      if (!layer.is_bound()) continue;
      ++runs;
      // A format that rounds cannot be exact. These sums are of data up to 127 and weights up to 8.
      const int bits = kernel.format->rounded_bits;
      const double rounding = bits == 0 ? 0 : 127 * 8 * std::sqrt(k) * (bits == 8 ? 8e-3 : 6e-4);
      const auto is_near = [=](double a, double b) { return std::abs(a - b) <= rounding; };
      EXPECT_TRUE(std::ranges::equal(to_doubles(layer.run()), to_doubles(layer.expected()), is_near))
          << kernel.name << " on " << m << " x " << n << " x " << k;
    }
    EXPECT_GE(runs, 3) << kernel.name;
  }
}

TEST(FastKernels, KernelsOfARoundingFormatGiveTheSameBits) {
  const cpu::MicroKernels& kernels = cpu::micro_kernels();
  for (const auto& [m, n, k] : {std::array{8, 16, 64}, {13, 50, 71}, {37, 272, 602}, {130, 70, 4000}}) {
    std::map<std::string_view, std::vector<double>> results;
    for (const cpu::MicroKernel& kernel : kernels) {
      if (kernel.format->rounded_bits == 0) continue;
      testing::SampleLayer layer(kernel, m, n, k);
      if (!layer.is_bound()) continue;
      const std::vector<double> result = to_doubles(layer.run());
      EXPECT_EQ(result, results.try_emplace(kernel.format->name, result).first->second) << kernel.name;
    }
  }
}

TEST(FastKernels, EveryFormatHasAKernelForAnyProblem) {
  std::map<std::string_view, const cpu::MicroKernel*> last_of_format;
  for (const cpu::MicroKernel& kernel : cpu::micro_kernels()) last_of_format[kernel.format->name] = &kernel;
  for (const auto& [format, kernel] : last_of_format) EXPECT_EQ(kernel->suits, nullptr) << format;
}

}  // namespace
}  // namespace planish
