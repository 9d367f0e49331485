#pragma once

#include <algorithm>
#include <span>

#include "backends/cpu/simd/layout.hpp"
#include "passes/fusion/operation.hpp"
#include "planish/tensor.hpp"

namespace planish::cpu {

/// Applies one function to arrays. `out` may be one of them. Those that the function does not take must still
/// be readable.
template <class T>
using MapKernelOf = void (*)(const Operation&, const T* a, const T* b, const T* c, T* out, int64_t count);

template <class T>
struct MapKernelsOf {
  struct Entry {
    Function function;
    MapKernelOf<T> kernel;
  };

  /// Null if the function has no kernel. It searches, so steps call it when they are bound.
  MapKernelOf<T> find(Function function) const {
    const auto found = std::ranges::find(entries, function, &Entry::function);
    return found != entries.end() ? found->kernel : nullptr;
  }

  std::span<const Entry> entries;
  void (*fill)(T value, T* out, int64_t count);
};

using MapKernel = MapKernelOf<float>;
using MapKernels = MapKernelsOf<float>;
const MapKernels& map_kernels();

/// For the element types other than float32.
struct TypedKernels {
  MapKernelsOf<double> doubles;
  MapKernelsOf<int32_t> int32s;
  MapKernelsOf<uint8_t> bytes;
  /// Other integers are widened to these.
  MapKernelsOf<int64_t> int64s;
  MapKernelsOf<uint8_t> booleans;
};

const TypedKernels& typed_kernels();

/// Converts elements as Cast does.
using Converter = void (*)(const void* from, void* to, int64_t count);

struct CastKernels {
  /// Null for a pair of types that has no kernel.
  Converter (*converter)(DType from, DType to);
};

const CastKernels& cast_kernels();

}  // namespace planish::cpu
