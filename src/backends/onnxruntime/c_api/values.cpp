#include "backends/onnxruntime/c_api/values.hpp"

#include <algorithm>

#include "base/dtype.hpp"
#include "base/shape.hpp"
#include "formats/onnx/packing.hpp"

namespace planish::ort {
namespace {

Owned<OrtValue> tensor_to_ort(const Library& library, const Tensor& tensor) {
  const OrtApi& api = library.api;
  const auto type = static_cast<ONNXTensorElementDataType>(tensor.dtype());
  if (tensor.dtype() != DType::string && bit_width(tensor.dtype()) >= 8 && tensor.size() > 0) {
    const auto memory =
        library.make(api.ReleaseMemoryInfo, api.CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault);
    return library.make(api.ReleaseValue, api.CreateTensorWithDataAsOrtValue, memory.get(),
                        const_cast<void*>(tensor.raw()), tensor.byte_size(), tensor.shape().data(),
                        tensor.rank(), type);
  }
  auto value = library.make(api.ReleaseValue, api.CreateTensorAsOrtValue, library.allocator,
                            tensor.shape().data(), tensor.rank(), type);
  if (tensor.dtype() == DType::string) {
    size_t index = 0;
    for (const std::string& item : tensor.values<std::string>()) {
      std::ranges::copy(item, library.get<char*>(api.GetResizedStringTensorElementBuffer, value.get(),
                                                 index++, item.size()));
    }
  } else if (tensor.size() > 0) {
    const Bytes packed = onnx::pack(tensor);
    std::ranges::copy(packed.view,
                      static_cast<char*>(library.get<void*>(api.GetTensorMutableData, value.get())));
  }
  return value;
}

Tensor tensor_from_ort(const Library& library, OrtValue* value, Environment& environment) {
  const OrtApi& api = library.api;
  const auto info = library.make(api.ReleaseTensorTypeAndShapeInfo, api.GetTensorTypeAndShape, value);
  const DType dtype =
      dtype_from_code(library.get<ONNXTensorElementDataType>(api.GetTensorElementType, info.get()));
  Shape shape(library.get<size_t>(api.GetDimensionsCount, info.get()));
  library.check(api.GetDimensions(info.get(), shape.data(), shape.size()));
  Tensor tensor = environment.allocate(dtype, shape);
  if (dtype == DType::string) {
    size_t index = 0;
    for (std::string& item : tensor.values<std::string>()) {
      item.resize(library.get<size_t>(api.GetStringTensorElementLength, value, index));
      library.check(api.GetStringTensorElement(value, item.size(), index++, item.data()));
    }
  } else if (tensor.size() > 0) {
    const auto* const data = static_cast<const char*>(library.get<void*>(api.GetTensorMutableData, value));
    const Tensor theirs = onnx::unpack(dtype, shape, {{data, onnx::packed_size(dtype, tensor.size())}});
    copy_elements(dtype, theirs.raw(), tensor.raw(), tensor.size());
  }
  return tensor;
}

}  // namespace

Owned<OrtValue> to_ort(const Library& library, const Value& value) {
  if (value.is_tensor()) return tensor_to_ort(library, value.tensor());
  const bool is_map = value.kind() == Value::Kind::map;
  std::vector<Owned<OrtValue>> parts;
  std::vector<const OrtValue*> pointers;
  for (const Value& part :
       is_map ? std::vector<Value>{value.map_keys(), value.map_values()} : value.items()) {
    pointers.push_back(parts.emplace_back(to_ort(library, part)).get());
  }
  return library.make(library.api.ReleaseValue, library.api.CreateValue, pointers.data(), pointers.size(),
                      is_map ? ONNX_TYPE_MAP : ONNX_TYPE_SEQUENCE);
}

Value from_ort(const Library& library, OrtValue* value, Environment& environment) {
  const OrtApi& api = library.api;
  if (value == nullptr || library.get<int>(api.HasValue, value) == 0) return {};
  const auto type = library.get<ONNXType>(api.GetValueType, value);
  if (type == ONNX_TYPE_TENSOR) return tensor_from_ort(library, value, environment);
  // A map has two parts, its keys and its values. ONNX Runtime refuses to count those of any other kind.
  std::vector<Value> parts(library.get<size_t>(api.GetValueCount, value));
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto part =
        library.make(api.ReleaseValue, api.GetValue, value, static_cast<int>(i), library.allocator);
    parts[i] = from_ort(library, part.get(), environment);
  }
  return type == ONNX_TYPE_MAP ? Value::map(parts[0].tensor(), parts[1].tensor())
                               : Value::sequence(std::move(parts));
}

}  // namespace planish::ort
