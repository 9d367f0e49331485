#include "infer_response.hpp"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "datatypes.hpp"
#include "planish/npy.hpp"

namespace planish::server {
namespace {

template <class T>
void append_value(std::string& json, T value) {
  if constexpr (std::is_same_v<T, bool>) {
    json += value ? "true" : "false";
  } else if (!std::isfinite(value)) {
    // JSON lacks these. This is how Triton and Python spell them.
    json += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
  } else {
    char digits[32];
    const std::string_view written(digits, std::to_chars(std::begin(digits), std::end(digits), value).ptr);
    json += written;
    // A reader would take it for an integer, and -0 would lose its sign.
    if (std::is_floating_point_v<T> && written.find_first_of(".e") == written.npos) json += ".0";
  }
}

void append_data(std::string& json, const std::string& name, const Tensor& tensor) try {
  json += '[';
  if (tensor.dtype() == DType::string) {
    for (const std::string& value : tensor.values<std::string>()) json += nlohmann::json(value).dump() + ',';
  } else {
    with_element_type(tensor.dtype(), [&]<class T>(T /*zero*/) {
      const Tensor plain = astype(tensor, dtype_of<T>());
      for (const T value : plain.values<T>()) append_value(json, value), json += ',';
    });
  }
  if (tensor.size() > 0) json.pop_back();
  json += ']';
} catch (const nlohmann::json::exception&) {
  throw Refusal(Status::bad_request, "output \"{}\" is not UTF-8, so it must be requested as binary data",
                name);
}

void append_bytes(std::string& binary, const Tensor& tensor) {
  if (tensor.dtype() != DType::string) {
    binary.append(static_cast<const char*>(tensor.raw()), tensor.byte_size());
    return;
  }
  for (const std::string& value : tensor.values<std::string>()) {
    const auto length = static_cast<uint32_t>(value.size());
    binary.append(reinterpret_cast<const char*>(&length), sizeof length).append(value);
  }
}

}  // namespace

HttpResponse infer_response(const std::string& model, int64_t version, const Expectations& expectations,
                            const Outputs& outputs) {
  std::string json = fmt::format(R"({{"model_name":{},"model_version":"{}",)", json_string(model), version),
              binary;
  if (expectations.id) json += fmt::format(R"("id":{},)", json_string(*expectations.id));
  json += R"("outputs":[)";
  bool has_binary = false;
  for (const auto& [name, is_binary] : expectations.outputs) {
    if (outputs.value(name).is_none()) continue;
    const Tensor& tensor = outputs[name];
    json += fmt::format(R"({}{{"name":{},"datatype":"{}","shape":{},)", json.back() == '[' ? "" : ",",
                        json_string(name), datatype_of(tensor.dtype()), to_string(tensor.shape()));
    if (is_binary) {
      const size_t start = binary.size();
      append_bytes(binary, tensor);
      json += fmt::format(R"("parameters":{{"binary_data_size":{}}})", binary.size() - start);
    } else {
      append_data(json += R"("data":)", name, tensor);
    }
    json += '}';
    has_binary = has_binary || is_binary;
  }
  json += "]}";
  if (!has_binary) return {.body = std::move(json)};
  return {.body = json + binary, .content_type = "application/octet-stream", .json_length = json.size()};
}

}  // namespace planish::server
