// What the stand-ins for cuBLASLt and cuDNN share. They follow the descriptors that they are given, with
// plain loops.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <span>
#include <utility>

#include "backends/cuda/emulator/device.hpp"

namespace planish::emulator {

/// The values that have been set on a descriptor, by name.
class Attributes {
 public:
  void set(int name, const void* values, size_t bytes) {
    values_[name].assign(static_cast<const char*>(values), static_cast<const char*>(values) + bytes);
  }

  template <class T>
  std::vector<T> list(int name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) return {};
    expect(found->second.size() % sizeof(T) == 0, "an attribute has the wrong size");
    std::vector<T> values(found->second.size() / sizeof(T));
    std::memcpy(values.data(), found->second.data(), found->second.size());
    return values;
  }

  template <class T>
  T get(int name, T otherwise = {}) const {
    const std::vector<T> values = list<T>(name);
    expect(values.size() <= 1, "an attribute has the wrong size");
    return values.empty() ? otherwise : values.front();
  }

 private:
  std::map<int, std::vector<char>> values_;
};

/// A tensor on the device.
struct Strided {
  using Sizes = std::vector<int64_t>;

  template <class Body>
  void with_type(const Body& body) const {
    if (type == CUDA_R_16F) return body(static_cast<__half*>(start));
    if (type == CUDA_R_16BF) return body(static_cast<__nv_bfloat16*>(start));
    if (type == CUDA_R_8I) return body(static_cast<int8_t*>(start));
    type == CUDA_R_32I ? body(static_cast<int32_t*>(start)) : body(static_cast<float*>(start));
  }

  /// Calls `visit(element)` for each, in the order of the axes.
  template <class Visit>
  void for_each(const Visit& visit) const {
    with_type([&](auto* elements) {
      int64_t last = 0, offset = 0;
      for (size_t axis = 0; axis < sizes.size(); ++axis) last += (sizes[axis] - 1) * strides[axis];
      check_device_memory(start, (last + 1) * sizeof(*elements), 16);
      Sizes index(sizes.size());
      for (size_t axis = 0; axis != SIZE_MAX;) {
        visit(elements[offset]);
        for (axis = sizes.size() - 1; axis != SIZE_MAX; --axis) {
          offset += strides[axis];
          if (++index[axis] < sizes[axis]) break;
          offset -= std::exchange(index[axis], 0) * strides[axis];
        }
      }
    });
  }

  /// Doubles hold the sums of int8 exactly.
  std::vector<double> read() const {
    std::vector<double> values;
    for_each([&](auto element) { values.push_back(static_cast<float>(element)); });
    return values;
  }

  void write(std::span<const double> values) const {
    auto next = values.begin();
    for_each([&]<class T>(T& element) {
      if constexpr (std::is_class_v<T>) {
        element = T(static_cast<float>(*next++));
      } else {
        element = static_cast<T>(*next++);
      }
    });
  }

  void* start;
  cudaDataType_t type;
  Sizes sizes, strides;
};

inline double dot(const double* a, const double* b, int64_t length) {
  return std::transform_reduce(a, a + length, b, 0.0);
}

inline double relu(const Algorithm& algorithm, double x, double bound = INFINITY) {
  if (std::isnan(x)) return algorithm.loses_nan ? 0 : x;
  // A bound of the largest float32 is how cuDNN is told that there is none.
  if (bound >= FLT_MAX) bound = algorithm.loses_infinity ? FLT_MAX : INFINITY;
  return std::clamp(x, 0.0, bound);
}

inline double tanh_gelu(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

/// An algorithm may leave anything there.
inline void use_workspace(const Algorithm& algorithm, void* workspace) {
  if (algorithm.workspace_bytes == 0) return;
  check_device_memory(workspace, algorithm.workspace_bytes, 256);
  std::memset(workspace, kUnset, algorithm.workspace_bytes);
}

}  // namespace planish::emulator
