// Values to and from NumPy. This side does what is quick; `planish/_values.py` brings the rest into its
// forms.
#pragma once

#include "bindings.hpp"

namespace planish::python {

void import_numpy();

/// A `numpy.dtype`, or `None` for `undefined`.
nb::handle numpy_dtype(DType dtype);

/// A view of an array that can be read just as it is: dense, aligned, and of this numeric type.
std::optional<TensorView> direct_view(nb::handle object, DType dtype);

/// Anything that a user may give for this input. A numeric tensor is borrowed from `holder`, which is set.
Value to_value(nb::handle object, const TensorInfo& info, nb::object& holder);

/// For calls that take inputs by name. They are borrowed from `holders`.
std::vector<Input> to_inputs(const std::vector<TensorInfo>& infos, const std::vector<TensorInfo>& overridable,
                             nb::handle mapping, nb::list& holders);

/// For an engine or a network.
template <class Model>
std::vector<Input> to_inputs(const Model& model, nb::handle mapping, nb::list& holders) {
  return to_inputs(model.inputs(), model.overridable_inputs(), mapping, holders);
}

/// The same dict, or a new one for any other mapping.
nb::dict to_dict(nb::handle mapping);

/// Whether a copy is quicker to make than an array that shares the tensor's memory.
bool is_cheap_to_copy(const Value& value);

/// Copies what is cheap to copy, and shares the rest.
nb::object from_value(const Value& value);
nb::dict from_values(const Outputs& values);

/// Memory for an output. Throws unless the object is a writable array that `direct_view` takes.
std::span<std::byte> output_buffer(nb::handle object, const TensorInfo& info);
/// The buffer if it has the tensor's shape, and otherwise a view of its first elements.
nb::object filled_part(nb::handle buffer, const Tensor& tensor);

}  // namespace planish::python
