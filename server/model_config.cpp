#include "model_config.hpp"

#include <fmt/format.h>

#include <charconv>

#include "planish/error.hpp"
#include "text_proto.hpp"

namespace planish::server {
namespace {

const std::set<std::string_view> kHarmless{
    "cc_model_filenames", "instance_group", "metric_tags", "model_metrics",  "model_transaction_policy",
    "model_warmup",       "optimization",   "parameters",  "response_cache", "runtime"};

[[noreturn]] void refuse_setting(const TextField& field, std::string_view reason) {
  throw Error(ErrorCode::invalid_model, fmt::format("\"{}\" {}", field.name, reason));
}

int64_t number_in(const TextField& field) {
  const std::optional<int64_t> number = whole_number(field.value);
  if (!number) refuse_setting(field, "must be a whole number");
  return *number;
}

/// The model itself says what its tensors are, so only what Triton would do to them matters.
void read_tensor(const TextField& tensor, ModelConfig& config) {
  for (const TextField& field : tensor.fields) {
    if (field.name == "name" && tensor.name == "output") config.outputs.push_back(field.value);
    if (field.name == "label_filename") config.ignored.insert(field.name);
    const bool is_set = field.value != "false" && field.value != "False" && field.value != "0";
    if (field.name == "reshape" ||
        (is_set && (field.name == "allow_ragged_batch" || field.name == "is_shape_tensor")))
      refuse_setting(field, "would change the results, and is not supported");
  }
}

void read_version_policy(const TextField& policy, ModelConfig& config) {
  if (policy.find("all") != nullptr) config.latest = SIZE_MAX;
  for (const TextField& kind : policy.fields) {
    for (const TextField& field : kind.fields) {
      if (field.name == "num_versions") config.latest = std::max<int64_t>(number_in(field), 1);
      if (field.name == "versions") config.versions.insert(number_in(field));
    }
  }
}

void read_batching(const TextField& batching, ModelConfig& config) {
  for (const TextField& field : batching.fields) {
    if (field.name == "max_queue_delay_microseconds") {
      config.max_delay = static_cast<double>(number_in(field)) / 1e6;
    } else {
      config.ignored.insert(field.name);
    }
  }
}

}  // namespace

std::optional<int64_t> whole_number(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() && number >= 0 ? std::optional(number)
                                                                                 : std::nullopt;
}

ModelConfig read_model_config(std::string_view text) {
  ModelConfig config;
  for (const TextField& field : parse_text_proto(text).fields) {
    if (field.name == "name") {
      config.name = field.value;
    } else if (field.name == "default_model_filename") {
      config.file_name = field.value;
      if (field.value.find('/') != std::string::npos)
        refuse_setting(field, "must name a file in the version's folder");
    } else if (field.name == "platform" || field.name == "backend") {
      if (!field.value.empty() && !field.value.starts_with("onnxruntime") && field.value != "planish")
        refuse_setting(field, fmt::format("is {}, but only ONNX models can be served", field.value));
    } else if (field.name == "max_batch_size") {
      config.max_batch = std::max<int64_t>(number_in(field), 1);
    } else if (field.name == "dynamic_batching") {
      read_batching(field, config);
    } else if (field.name == "version_policy") {
      read_version_policy(field, config);
    } else if (field.name == "input" || field.name == "output") {
      read_tensor(field, config);
    } else if (kHarmless.contains(field.name)) {
      config.ignored.insert(field.name);
    } else {
      refuse_setting(field, "could change the results, and is not supported");
    }
  }
  return config;
}

}  // namespace planish::server
