// CDist. It sums squared differences, since the shortcut through a GEMM loses the distance of two close
// points.
#include "backends/cpu/elementwise/kernels/map.hpp"
#include "backends/cpu/gemm/kernels/wide.hpp"
#include "backends/cpu/machine.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"

namespace planish::cpu {
namespace {

template <class T>
struct Distances {
  Distances(const BindRequest& request, const MapKernelsOf<T>& functions)
      : rows(request.input_shape(0)[0]),
        columns(request.input_shape(1)[0]),
        depth(request.input_shape(0)[1]),
        root(request.node.attrs.get_string("metric", "sqeuclidean") == "euclidean" ? functions.find("Sqrt"_fn)
                                                                                   : nullptr),
        parts(rows, ceil_div(rows, kRowsAtOnce), 4),
        parallel_for(request, threads_for(2 * machine::gemm_cycles(rows, columns, depth), request.threads),
                     depth * kWideStripBytes) {}

  void run(const Frame& frame) const {
    parallel_for.run(frame, parts.count(), [&](int64_t index, std::byte* scratch) {
      const Range part = parts[index];
      T* const out = frame.output<T>() + part.first * columns;
      wide_gemm_kernels().distances_of(dtype_of<T>())({part.count, columns, depth,
                                                       frame.input<T>(0) + part.first * depth, depth,
                                                       frame.inputs[1], depth, out, columns, scratch});
      if (root != nullptr) root({}, out, out, out, out, part.count * columns);
    });
  }

  static constexpr int64_t kRowsAtOnce = 128;

  int64_t rows, columns, depth;
  MapKernelOf<T> root;
  Parts parts;
  ParallelFor parallel_for;
};

Call bind_distances(const BindRequest& request) {
  const DType dtype = request.outputs[0].dtype;
  if (dtype == DType::float32) return call_of(Distances(request, map_kernels()), "distances");
  return dtype == DType::float64 ? call_of(Distances(request, typed_kernels().doubles), "distances") : Call();
}

}  // namespace

StepKinds distance_steps() {
  return {{"com.microsoft::CDist", bind_distances}};
}

}  // namespace planish::cpu
