// The rate of every GEMM micro-kernel that this processor supports, on one thread.
#include <fmt/format.h>

#include "support/sample_layer.hpp"
#include "timing.hpp"

int main() {
  using namespace planish;
  // One token and a few, a transformer's layer, and a 1x1 convolution early in a network.
  constexpr std::array<std::array<int64_t, 3>, 4> kSizes{
      {{1, 2048, 2048}, {4, 2048, 2048}, {128, 3072, 768}, {3136, 256, 64}}};
  fmt::print("{:26}", "GFLOP/s at m x n x k");
  for (const auto& [m, n, k] : kSizes) fmt::print("{:>16}", fmt::format("{}x{}x{}", m, n, k));
  for (const cpu::MicroKernel& kernel : cpu::micro_kernels()) {
    fmt::print("\n{:26}", kernel.name);
    for (const auto& [m, n, k] : kSizes) {
      testing::SampleLayer layer(kernel, m, n, k);
      if (!layer.is_bound()) {
        fmt::print("{:>16}", "-");
        continue;
      }
      std::vector<double> times(9);
      for (double& time : times) time = bench::seconds_each(5, [&] { layer.run(); });
      fmt::print("{:16.1f}", 2e-9 * static_cast<double>(m * n * k) / bench::median(times));
    }
  }
  fmt::print("\n");
}
