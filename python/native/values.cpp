#include "values.hpp"

#include <algorithm>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <nanobind/stl/string_view.h>
#include <numpy/arrayobject.h>

#include <cstring>

namespace planish::python {
namespace {

static_assert(sizeof(npy_intp) == sizeof(int64_t));

constexpr size_t kDTypeCount = static_cast<size_t>(DType::float6e3m2) + 1;
// Sharing takes three allocations, which cost as much as copying this from the cache.
constexpr size_t kMaxCopiedBytes = 8 << 10;

PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

std::span<const int64_t> shape_of(nb::handle array) {
  return {reinterpret_cast<const int64_t*>(PyArray_DIMS(as_array(array))),
          static_cast<size_t>(PyArray_NDIM(as_array(array)))};
}

/// ml_dtypes leaves the high bits of these clear, and Planish extends the sign into them.
bool is_narrow_signed(DType dtype) {
  return dtype == DType::int4 || dtype == DType::int2;
}

/// Whether NumPy's elements are Planish's, bit for bit.
bool is_plain(DType dtype) {
  return dtype != DType::undefined && dtype != DType::string && !is_narrow_signed(dtype);
}

/// `undefined` if Planish has no such type.
DType dtype_of_array(nb::handle array) {
  const std::string name = from_str(array.attr("dtype").attr("name"));
  if (name == "object") return DType::string;
  for (size_t code = 1; code < kDTypeCount; ++code) {
    if (to_string(static_cast<DType>(code)) == name) return static_cast<DType>(code);
  }
  return DType::undefined;
}

/// A new array; on `memory`, which `base` keeps alive, if that is given.
nb::object make_array(DType dtype, std::span<const int64_t> shape, const void* memory = nullptr,
                      nb::object base = {}) {
  auto* const type = reinterpret_cast<PyArray_Descr*>(numpy_dtype(dtype).inc_ref().ptr());
  nb::object array = nb::steal(PyArray_NewFromDescr(
      &PyArray_Type, type, static_cast<int>(shape.size()), reinterpret_cast<const npy_intp*>(shape.data()),
      nullptr, const_cast<void*>(memory), memory != nullptr ? NPY_ARRAY_CARRAY : 0, nullptr));
  if (!array.is_valid() ||
      (base.is_valid() && PyArray_SetBaseObject(as_array(array), base.release().ptr()) != 0)) {
    throw nb::python_error();
  }
  return array;
}

nb::object from_tensor(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (is_plain(dtype) && tensor.byte_size() > kMaxCopiedBytes) {
    using Owner = std::shared_ptr<const void>;
    nb::capsule base(new Owner(tensor.owner()),
                     [](void* owner) noexcept { delete static_cast<Owner*>(owner); });
    return make_array(dtype, tensor.shape(), tensor.raw(), std::move(base));
  }
  nb::object array = make_array(is_narrow_signed(dtype) ? DType::int8 : dtype, tensor.shape());
  void* const memory = PyArray_DATA(as_array(array));
  if (dtype == DType::string) {
    auto** item = static_cast<PyObject**>(memory);
    for (const std::string& string : tensor.values<std::string>()) {
      Py_XSETREF(*item, to_str(string).release().ptr());
      ++item;
    }
  } else if (tensor.size() > 0) {
    std::memcpy(memory, tensor.raw(), tensor.byte_size());
  }
  return is_narrow_signed(dtype) ? array.attr("astype")(numpy_dtype(dtype)) : array;
}

/// From a dense, aligned array, whose numbers are borrowed and whose strings are copied.
Tensor to_tensor(nb::handle array, const TensorInfo& info) {
  const DType dtype = dtype_of_array(array);
  const auto refuse = [&](const std::string& found) {
    return Error(ErrorCode::invalid_input,
                 "input \"" + info.name + "\" must be " + to_string(info) + ", got " + found);
  };
  if (dtype == DType::undefined) throw refuse("an array of " + from_str(array.attr("dtype").attr("name")));
  Shape shape(shape_of(array).begin(), shape_of(array).end());
  if (shape.size() > kMaxRank) throw refuse("an array of rank " + std::to_string(shape.size()));
  void* const memory = PyArray_DATA(as_array(array));
  if (dtype != DType::string) return {dtype, std::move(shape), memory, nullptr};

  Tensor tensor(dtype, std::move(shape));
  auto* const* items = static_cast<PyObject* const*>(memory);
  for (std::string& string : tensor.values<std::string>()) {
    const nb::handle item = *items != nullptr ? *items : Py_None;
    ++items;
    if (PyBytes_Check(item.ptr())) {
      string.assign(PyBytes_AS_STRING(item.ptr()), PyBytes_GET_SIZE(item.ptr()));
    } else if (PyUnicode_Check(item.ptr())) {
      string = from_str(item);
    } else {
      throw refuse("an object of type " + from_str(nb::inst_name(item)));
    }
  }
  return tensor;
}

/// From what `conform` returns.
Value from_conformed(nb::handle object, const TensorInfo& info) {
  if (object.is_none()) return {};
  if (PyTuple_Check(object.ptr())) return Value::map(to_tensor(object[0], info), to_tensor(object[1], info));
  if (!PyList_Check(object.ptr())) return to_tensor(object, info);
  std::vector<Value> items;
  for (const nb::handle item : object) items.push_back(from_conformed(item, info));
  return Value::sequence(std::move(items));
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

nb::handle numpy_dtype(DType dtype) {
  // Filled as types are met, so that ml_dtypes is imported only by those who need it.
  static std::array<nb::handle, kDTypeCount> known;
  nb::handle& type = known.at(static_cast<size_t>(dtype));
  if (!type.is_valid()) type = helper("_values", "numpy_dtype")(to_string(dtype)).release();
  return type;
}

std::optional<TensorView> direct_view(nb::handle object, DType dtype) {
  if (!PyArray_Check(object.ptr()) || !is_plain(dtype)) return std::nullopt;
  PyArrayObject* const array = as_array(object);
  auto* const wanted = reinterpret_cast<PyArray_Descr*>(numpy_dtype(dtype).ptr());
  const bool same_type =
      PyArray_DESCR(array) == wanted || PyArray_EquivTypes(PyArray_DESCR(array), wanted) != 0;
  if (!same_type || !PyArray_ISCARRAY_RO(array) || shape_of(object).size() > kMaxRank) return std::nullopt;
  return TensorView(PyArray_DATA(array), dtype, shape_of(object));
}

Value to_value(nb::handle object, const TensorInfo& info, nb::object& holder) {
  if (const std::optional<TensorView> view = direct_view(object, info.dtype)) {
    holder = nb::borrow(object);
    return Input(info.name, *view).value;
  }
  holder = helper("_values", "conform")(object, to_python(info));
  return from_conformed(holder, info);
}

nb::dict to_dict(nb::handle mapping) {
  return nb::borrow<nb::dict>(PyDict_CheckExact(mapping.ptr()) ? nb::borrow(mapping)
                                                               : helper("_values", "as_dict")(mapping));
}

std::vector<Input> to_inputs(const std::vector<TensorInfo>& infos, const std::vector<TensorInfo>& overridable,
                             nb::handle mapping, nb::list& holders) {
  const auto find = [&](const std::string& name) -> const TensorInfo* {
    for (const auto* list : {&infos, &overridable}) {
      const auto found = std::ranges::find(*list, name, &TensorInfo::name);
      if (found != list->end()) return &*found;
    }
    return nullptr;
  };
  std::vector<Input> inputs;
  for (const nb::handle item : to_dict(mapping).items()) {
    const std::string name = from_str(item[0]);
    const TensorInfo* const info = find(name);
    nb::object holder = nb::none();
    // An unknown name is passed on, since the callee refuses it with a list of the real ones.
    inputs.emplace_back(name, info == nullptr ? Value() : to_value(item[1], *info, holder));
    holders.append(holder);
  }
  return inputs;
}

bool is_cheap_to_copy(const Value& value) {
  return value.is_tensor() && value.tensor().byte_size() <= kMaxCopiedBytes;
}

nb::object from_value(const Value& value) {
  if (value.is_tensor()) return from_tensor(value.tensor());
  if (value.is_none()) return nb::none();
  if (value.kind() == Value::Kind::sequence) {
    nb::list items;
    for (const Value& item : value.items()) items.append(from_value(item));
    return items;
  }
  const nb::object keys = from_tensor(value.map_keys()).attr("tolist")();
  const nb::object values = from_tensor(value.map_values()).attr("tolist")();
  nb::dict map;
  for (int64_t i = 0; i < value.map_keys().size(); ++i) map[keys[i]] = values[i];
  return map;
}

nb::dict from_values(const Outputs& values) {
  nb::dict dict;
  for (const auto& [name, value] : values) dict[to_str(name)] = from_value(value);
  return dict;
}

std::span<std::byte> output_buffer(nb::handle object, const TensorInfo& info) {
  const std::optional<TensorView> view = direct_view(object, info.dtype);
  if (!view || !PyArray_ISWRITEABLE(as_array(object))) {
    throw Error(ErrorCode::invalid_input,
                "the buffer for output \"" + info.name + "\", which is " + to_string(info) +
                    ", must be a writable, aligned, C-contiguous numeric array of that type");
  }
  return {static_cast<std::byte*>(PyArray_DATA(as_array(object))), view->byte_size()};
}

nb::object filled_part(nb::handle buffer, const Tensor& tensor) {
  const std::span<const int64_t> shape = shape_of(buffer);
  if (std::equal(shape.begin(), shape.end(), tensor.shape().begin(), tensor.shape().end())) {
    return nb::borrow(buffer);
  }
  return make_array(tensor.dtype(), tensor.shape(), PyArray_DATA(as_array(buffer)), nb::borrow(buffer));
}

}  // namespace planish::python
