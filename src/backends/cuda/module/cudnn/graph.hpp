// cuDNN's graph API. The few descriptors that our patterns need are made directly, which spares the build
// NVIDIA's large C++ frontend.
#pragma once

#include <cudnn.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "backends/cuda/module/routines.hpp"

namespace planish::cuda {

/// Keeps alive the descriptors that it has been given, since cuDNN may only point to them.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made = nullptr;
    check(cudnnBackendCreateDescriptor(type, &made), "make a descriptor");
    self_ = owned(made, cudnnBackendDestroyDescriptor, "destroy a descriptor");
  }

  cudnnBackendDescriptor_t get() const { return self_.get(); }

  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
                  const void* values) {
    check(cudnnBackendSetAttribute(get(), name, type, count, values), "fill in a descriptor");
    return *this;
  }
  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value) {
    return set(name, type, 1, &value);
  }
  Descriptor& link(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& parts) {
    for (const Descriptor& part : parts) {
      parts_.push_back(part.self_);
      parts_.insert(parts_.end(), part.parts_.begin(), part.parts_.end());
    }
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(parts), handles_of(parts).data());
  }

  cudnnStatus_t try_to_finalise() const { return cudnnBackendFinalize(get()); }
  const Descriptor& finalised() const {
    check(try_to_finalise(), "accept a descriptor");
    return *this;
  }

  /// Gives back how many values there are.
  int64_t read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t room,
               void* values) const {
    int64_t count = 0;
    check(cudnnBackendGetAttribute(get(), name, type, room, &count, values), "read a descriptor");
    return count;
  }
  template <class T>
  std::vector<T> list(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T most) const {
    std::vector<T> values(most);
    values.resize(std::min<int64_t>(read(name, type, most, values.data()), most));
    return values;
  }
  /// cuDNN fills descriptors that the caller has made.
  std::vector<Descriptor> parts(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                int64_t most) const {
    std::vector<Descriptor> found;
    while (std::ssize(found) < most) found.emplace_back(type).parts_ = parts_;
    const int64_t count =
        most == 0 ? 0 : read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, handles_of(found).data());
    found.erase(found.begin() + std::min(count, most), found.end());
    return found;
  }

 private:
  static std::vector<cudnnBackendDescriptor_t> handles_of(const std::vector<Descriptor>& descriptors) {
    std::vector<cudnnBackendDescriptor_t> handles;
    for (const Descriptor& descriptor : descriptors) handles.push_back(descriptor.get());
    return handles;
  }

  std::vector<std::shared_ptr<void>> parts_;
  std::shared_ptr<void> self_;
};

/// The ids of a graph's tensors. An input's follows from its index among the operands.
constexpr int64_t input_id(int index) {
  return index + 1;
}
inline constexpr int64_t kScaleId = input_id(kMaxInputs);
/// The tensors with higher ids are virtual: they are never stored.
inline constexpr int64_t kOutputId = kScaleId + 1;

Descriptor tensor_descriptor(const LibraryLayout& layout, int64_t rank, DType dtype, int64_t id);

struct OperationGraph {
  /// Not yet finalised.
  std::vector<Descriptor> operations{};
  /// The indices of the operands that it reads.
  std::vector<int> inputs{};
  /// Passed by value, as the tensor `kScaleId`.
  std::optional<float> scale{};
  DType dtype = DType::undefined;
  bool allows_tf32 = false;
};

/// Chooses an engine and builds its plan. Empty if none suits.
Routine prepare_graph(const CudnnHandle& handle, const OperationGraph& graph, const AlgorithmChoice& choice,
                      const cudaStream_t& stream);

}  // namespace planish::cuda
