// NumPy's files, for inputs and outputs.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "planish/context.hpp"

namespace planish {

/// The arrays of a .npz under their names, or that of a .npy under an empty one. The path may be a pipe.
/// Arrays of a type that no tensor has, such as pickled objects, are left out with a warning if there are
/// others.
Outputs read_arrays(const std::string& path);
Outputs read_arrays(std::span<const std::byte> bytes);

/// The content of a .npy file. A type that NumPy lacks is widened exactly, to float32 or to 8 bits.
std::vector<std::byte> to_npy(const TensorView& view);

/// Converts between numeric types and bool, as ONNX's Cast does without `saturate`. Without a change of type,
/// it shares memory.
Tensor astype(const Tensor& tensor, DType dtype);

}  // namespace planish
