// Tensors in a GPU's memory, through DLPack.
#pragma once

#include "bindings.hpp"

namespace planish::python {

/// A view of the object, which must outlive it, if that is a CUDA tensor. Its library is asked to order the
/// tensor's pending work before `stream`, which is as in `ContextOptions`.
std::optional<TensorView> device_view(nb::handle object, const TensorInfo& info, void* stream);

/// The buffer if it has the output's shape, and otherwise its library's view of its first elements.
nb::object filled_device_part(nb::handle buffer, const TensorView& output);

/// From the number that PyTorch and CuPy give for a stream, in which 0 is the legacy default one.
void* to_stream(std::optional<uintptr_t> handle);

}  // namespace planish::python
