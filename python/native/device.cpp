#include "device.hpp"

#include <nanobind/ndarray.h>

#include <algorithm>

namespace planish::python {
namespace {

// cudaStreamLegacy, and DLPack's number for it too.
constexpr uintptr_t kLegacyStream = 1;

DType element_type(nb::dlpack::dtype type) {
  using Code = nb::dlpack::dtype_code;
  const auto code = static_cast<Code>(type.code);
  const std::string family = code == Code::Int       ? "int"
                             : code == Code::UInt    ? "uint"
                             : code == Code::Float   ? "float"
                             : code == Code::Bfloat  ? "bfloat"
                             : code == Code::Complex ? "complex"
                                                     : "";
  const std::string name = code == Code::Bool ? "bool" : family + std::to_string(type.bits);
  for (auto dtype = DType::float32; dtype <= DType::bfloat16;
       dtype = static_cast<DType>(static_cast<int>(dtype) + 1)) {
    if (type.lanes == 1 && to_string(dtype) == name) return dtype;
  }
  return DType::undefined;
}

}  // namespace

std::optional<TensorView> device_view(nb::handle object, const TensorInfo& info, void* stream) {
  if (!nb::hasattr(object, "__dlpack_device__")) return std::nullopt;
  const nb::object place = object.attr("__dlpack_device__")();
  if (nb::cast<int>(nb::int_(place[0])) != nb::device::cuda::value) return std::nullopt;
  // A context's own stream waits for the legacy one.
  const uintptr_t consumer = stream != nullptr ? reinterpret_cast<uintptr_t>(stream) : kLegacyStream;
  const nb::object capsule = object.attr("__dlpack__")(nb::arg("stream") = consumer);
  nb::ndarray<nb::ro, nb::c_contig> array;
  if (!nb::try_cast(capsule, array, false) || array.device_id() != 0) {
    throw Error(ErrorCode::invalid_input,
                "the CUDA tensor for \"" + info.name + "\" must be contiguous, and on GPU 0");
  }
  return TensorView(array.data(), element_type(array.dtype()), {array.shape_ptr(), array.ndim()},
                    Device::cuda);
}

nb::object filled_device_part(nb::handle buffer, const TensorView& output) {
  nb::list sizes;
  for (const int64_t size : output.shape()) sizes.append(size);
  const nb::tuple shape(sizes);
  if (nb::tuple(buffer.attr("shape")).equal(shape)) return nb::borrow(buffer);
  return buffer.attr("reshape")(-1)[nb::slice(static_cast<Py_ssize_t>(output.size()))].attr("reshape")(shape);
}

void* to_stream(std::optional<uintptr_t> handle) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has only the number.
  return handle ? reinterpret_cast<void*>(std::max(*handle, kLegacyStream)) : nullptr;
}

}  // namespace planish::python
