#include "infer_request.hpp"

#include <charconv>
#include <cmath>
#include <cstring>
#include <set>
#include <utility>

#include "datatypes.hpp"
#include "planish/error.hpp"
#include "planish/npy.hpp"
#include "request_json.hpp"

namespace planish::server {
namespace {

using Json = nlohmann::json;

template <class... Args>
void expect(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) throw Refusal(Status::bad_request, format, std::forward<Args>(args)...);
}

/// Null if it is missing.
const Json& member(const Json& object, const char* name, Json::value_t type) {
  static const Json kMissing;
  expect(object.is_object(), "expected an object with \"{}\", got {}", name, object.type_name());
  const auto found = object.find(name);
  if (found == object.end() || found->is_null()) return kMissing;
  if (found->type() != type)
    throw Refusal(Status::bad_request, "\"{}\" must be of the type {}", name,
                  type == Json::value_t::number_unsigned ? "whole number" : Json(type).type_name());
  return *found;
}

const Json& required(const Json& object, const char* name, Json::value_t type) {
  const Json& found = member(object, name, type);
  expect(!found.is_null(), "\"{}\" is missing", name);
  return found;
}

/// These extensions of Triton's would change the answer, so they cannot be passed over.
const Json& parameters_of(const Json& object) {
  static const Json kNone = Json::object();
  const Json& parameters = member(object, "parameters", Json::value_t::object);
  for (const char* name : {"classification", "shared_memory_region", "sequence_id"})
    expect(!parameters.contains(name) || parameters[name] == 0, "the parameter \"{}\" is not supported",
           name);
  return parameters.is_null() ? kNone : parameters;
}

bool flag(const Json& parameters, const char* name, bool otherwise) {
  const Json& given = member(parameters, name, Json::value_t::boolean);
  return given.is_null() ? otherwise : given.get<bool>();
}

template <class T>
std::optional<T> exactly(Elements::Kind kind, Elements::Number number) {
  using enum Elements::Kind;
  if constexpr (std::is_same_v<T, bool>) {
    return kind != real && number.natural <= 1 ? std::optional(number.natural == 1) : std::nullopt;
  } else if constexpr (std::is_floating_point_v<T>) {
    if (kind == boolean) return std::nullopt;
    return kind == real      ? static_cast<T>(number.real)
           : kind == natural ? static_cast<T>(number.natural)
                             : static_cast<T>(number.negative);
  } else {
    // Some clients write every number with a point.
    if (kind == real && number.real == std::trunc(number.real) && std::abs(number.real) < 0x1p53)
      kind = negative, number.negative = static_cast<int64_t>(number.real);
    if (kind == natural && std::in_range<T>(number.natural)) return static_cast<T>(number.natural);
    if (kind == negative && std::in_range<T>(number.negative)) return static_cast<T>(number.negative);
    return std::nullopt;
  }
}

/// One input, as it is declared.
class Declared {
 public:
  explicit Declared(const Json& input)
      : name(required(input, "name", Json::value_t::string).get<std::string>()),
        datatype_(required(input, "datatype", Json::value_t::string).get<std::string>()),
        dtype_(dtype_named(datatype_)) {
    expect(dtype_ != DType::undefined, "input \"{}\" has the unknown datatype \"{}\"", name, datatype_);
    for (const Json& size : required(input, "shape", Json::value_t::array)) {
      expect(size.is_number_unsigned() && std::in_range<int64_t>(size.get<uint64_t>()) &&
                 shape_.size() < kMaxRank,
             "the shape of input \"{}\" must be up to {} sizes, none of them negative", name, kMaxRank);
      shape_.push_back(size.get<int64_t>());
    }
    try {
      count_ = element_count(shape_);
    } catch (const Error& error) {
      throw Refusal(Status::bad_request, "input \"{}\": {}", name, error.what());
    }
  }

  Tensor from_json(Elements data) const {
    expect_count(data.size());
    expect(dtype_ == DType::string ? data.numbers.empty() : data.strings.empty(),
           "input \"{}\" has values that are not {}", name, datatype_);
    if (dtype_ == DType::string) return from_strings(std::move(data.strings));
    Tensor tensor;
    with_element_type(dtype_, [&]<class T>(T /*zero*/) {
      tensor = Tensor(dtype_of<T>(), shape_);
      T* const values = tensor.data<T>();
      for (size_t i = 0; i < count_; ++i) {
        const std::optional<T> value = exactly<T>(data.kinds[i], data.numbers[i]);
        if (!value) refuse_element(i);
        values[i] = *value;
      }
    });
    tensor = astype(tensor, dtype_);
    if (dtype_ != DType::float32 && dtype_ != DType::float16 && dtype_ != DType::bfloat16) return tensor;
    // JSON has no infinity, so one here is an overflow.
    const Tensor floats = astype(tensor, DType::float32);
    for (const float& value : floats.values<float>()) {
      if (std::isinf(value)) refuse_element(&value - floats.data<float>());
    }
    return tensor;
  }

  Tensor from_binary(std::string_view bytes) const {
    if (dtype_ == DType::string) return from_strings(strings_in(bytes));
    expect(bytes.size() % element_size(dtype_) == 0, "input \"{}\" has {} bytes, which are not whole values",
           name, bytes.size());
    expect_count(bytes.size() / element_size(dtype_));
    if (dtype_ == DType::boolean)
      expect(bytes.find_first_not_of(std::string_view("\0\1", 2)) == bytes.npos,
             "input \"{}\" has values that are not BOOL", name);
    Tensor tensor(dtype_, shape_);
    if (!bytes.empty()) std::memcpy(tensor.raw(), bytes.data(), bytes.size());
    return tensor;
  }

  const std::string name;

 private:
  void expect_count(size_t count) const {
    if (count != count_)
      throw Refusal(Status::bad_request, "input \"{}\" has {} values, but its shape {} needs {}", name, count,
                    to_string(shape_), count_);
  }

  [[noreturn]] void refuse_element(size_t index) const {
    throw Refusal(Status::bad_request, "value {} of input \"{}\" does not fit {}", index, name, datatype_);
  }

  Tensor from_strings(std::vector<std::string> strings) const {
    expect_count(strings.size());
    Tensor tensor(dtype_, shape_);
    std::ranges::move(strings, tensor.data<std::string>());
    return tensor;
  }

  /// Each has its length before it, in four bytes.
  std::vector<std::string> strings_in(std::string_view bytes) const {
    std::vector<std::string> strings;
    for (uint32_t length = 0; !bytes.empty(); bytes.remove_prefix(sizeof length + length)) {
      if (bytes.size() >= sizeof length) std::memcpy(&length, bytes.data(), sizeof length);
      expect(strings.size() < count_ && bytes.size() >= sizeof length + length,
             "the strings of input \"{}\" do not fit its shape and size", name);
      strings.emplace_back(bytes.substr(sizeof length, length));
    }
    return strings;
  }

  std::string datatype_;
  DType dtype_;
  Shape shape_;
  size_t count_ = 0;
};

std::vector<Input> inputs_of(RequestJson& json, std::string_view binary) {
  std::vector<Input> inputs;
  std::set<std::string> names;
  for (const Json& input : required(json.tree, "inputs", Json::value_t::array)) {
    const Declared declared(input);
    expect(names.insert(declared.name).second, "input \"{}\" is given twice", declared.name);
    const Json& size = member(parameters_of(input), "binary_data_size", Json::value_t::number_unsigned);
    const auto data = json.data.find(inputs.size());
    expect(size.is_null() != (data == json.data.end()), "input \"{}\" needs either data or binary_data_size",
           declared.name);
    if (size.is_null()) {
      inputs.emplace_back(declared.name, declared.from_json(std::move(data->second)));
      continue;
    }
    const auto bytes = size.get<uint64_t>();
    expect(bytes <= binary.size(), "input \"{}\" declares {} bytes, but only {} follow", declared.name, bytes,
           binary.size());
    inputs.emplace_back(declared.name, declared.from_binary(binary.substr(0, bytes)));
    binary.remove_prefix(bytes);
  }
  expect(binary.empty(), "{} bytes of the body belong to no input", binary.size());
  return inputs;
}

Expectations expectations_of(const Json& tree) {
  Expectations expectations{.is_binary = flag(parameters_of(tree), "binary_data_output", false)};
  if (const Json& id = member(tree, "id", Json::value_t::string); !id.is_null())
    expectations.id = id.get<std::string>();
  std::set<std::string> names;
  for (const Json& output : member(tree, "outputs", Json::value_t::array)) {
    const auto name = required(output, "name", Json::value_t::string).get<std::string>();
    expect(names.insert(name).second, "output \"{}\" is requested twice", name);
    expectations.outputs.push_back(
        {name, flag(parameters_of(output), "binary_data", expectations.is_binary)});
  }
  return expectations;
}

}  // namespace

InferRequest read_infer_request(std::string_view body, const std::optional<std::string>& json_length) {
  size_t length = body.size();
  if (json_length) {
    const char* const end = json_length->data() + json_length->size();
    const auto [last, error] = std::from_chars(json_length->data(), end, length);
    expect(error == std::errc() && last == end && length <= body.size(),
           "Inference-Header-Content-Length must be a length within the body");
  }
  RequestJson json = read_request_json(body.substr(0, length));
  InferRequest request{inputs_of(json, body.substr(length)), expectations_of(json.tree)};
  const Json& microseconds = member(parameters_of(json.tree), "timeout", Json::value_t::number_unsigned);
  if (!microseconds.is_null() && microseconds != 0) request.timeout = microseconds.get<double>() / 1e6;
  return request;
}

}  // namespace planish::server
