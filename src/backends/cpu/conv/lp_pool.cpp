// LpPool of the orders 1 and 2. It sums in double, where no square of a float can overflow.
#include <cmath>

#include "backends/cpu/conv/staging.hpp"
#include "backends/cpu/steps.hpp"

namespace planish::cpu {
namespace {

/// A task is one row of one plane.
struct LpPool {
  LpPool(const BindRequest& request, const ConvGeometry& planes, bool sums_squares, size_t bytes = 0)
      : geometry(planes), squares(sums_squares), sums(bytes, geometry.width.output) {
    const auto cycles =
        static_cast<double>(geometry.output_pixels()) * static_cast<double>(geometry.taps() + 4);
    const size_t threads = threads_for(cycles, request.threads);
    parts = Parts::for_threads(geometry.output_rows(), threads, cycles);
    parallel_for = ParallelFor(request, threads, bytes);
  }

  void add_row(const float* pixels, double* row_sums) const {
    const ConvAxis& width = geometry.width;
    for (int64_t tap = 0; tap < width.kernel; ++tap) {
      const Range inside = inside_of(width.input, width.source(0, tap), width.stride, width.output);
      count_work(inside.count + 1);
      for (int64_t i = inside.first; i < inside.end(); ++i) {
        const double value = pixels[width.source(i, tap)];
        row_sums[i] += squares ? value * value : std::abs(value);
      }
    }
  }

  void run(const Frame& frame) const {
    parallel_for.run(frame, parts.count(), [&](int64_t part, std::byte* scratch) {
      const std::span row_sums(sums.in(scratch), geometry.width.output);
      for (int64_t row = parts[part].first; row < parts[part].end(); ++row) {
        std::ranges::fill(row_sums, 0);
        geometry.for_each_source_row(row, [&](int64_t /*kernel_row*/, int64_t source) {
          if (source >= 0) add_row(frame.input(0) + source * geometry.width.input, row_sums.data());
        });
        std::ranges::transform(row_sums, frame.output() + row * geometry.width.output, [&](double sum) {
          return static_cast<float>(squares ? std::sqrt(sum) : sum);
        });
      }
    });
  }

  ConvGeometry geometry;
  bool squares;
  ScratchArray<double> sums;
  Parts parts;
  ParallelFor parallel_for;
};

Call bind_lp_pool(const BindRequest& request) {
  // Every tap is visited, even of a window that is nearly all padding.
  constexpr int64_t kMaxTaps = 1 << 16;
  const Attributes& attrs = request.node.attrs;
  const int64_t order = attrs.get_int("p", 2);
  Shape planes = request.input_shape(0);
  if (!is_all_float(request) || order > 2 || planes.size() > kMaxSpatialAxes + 2 ||
      element_count(planes) == 0 || element_count(attrs.get_ints("kernel_shape")) > kMaxTaps)
    return {};
  // Each plane is an image of one channel.
  planes[1] *= planes[0];
  planes.erase(planes.begin());
  planes.push_back(1);
  return call_of(LpPool(request, {Window::of_pool(attrs), planes}, order == 2), "lp pool");
}

}  // namespace

StepKinds lp_pool_steps() {
  return {{"LpPool", bind_lp_pool}};
}

}  // namespace planish::cpu
