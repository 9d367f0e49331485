#include "describe.hpp"

#include "terminal.hpp"

namespace planish::cli {
namespace {

Json shape_json(const TensorInfo& info) {
  if (!info.shape) return {};
  std::vector<Json> dims;
  for (const Dimension& dim : *info.shape) {
    dims.push_back(dim.is_fixed() ? Json(dim.size) : dim.symbol.empty() ? Json() : Json(dim.symbol));
  }
  return dims;
}

}  // namespace

Json to_json(const Diagnostic& diagnostic) {
  return Json::object({{"code", to_string(diagnostic.code)},
                       {"message", diagnostic.message},
                       {"node_index", diagnostic.node_index < 0 ? Json() : Json(diagnostic.node_index)},
                       {"node_name", diagnostic.node_name},
                       {"op", diagnostic.op},
                       {"opset", diagnostic.opset},
                       {"path", diagnostic.path}});
}

Json to_json(const std::vector<Diagnostic>& diagnostics) {
  std::vector<Json> items;
  for (const Diagnostic& diagnostic : diagnostics) items.push_back(to_json(diagnostic));
  return items;
}

Json to_json(const std::vector<FallbackEvent>& events) {
  std::vector<Json> items;
  for (const auto& [backend, code, cause] : events) {
    items.push_back(Json::object({{"backend", backend}, {"code", to_string(code)}, {"cause", cause}}));
  }
  return items;
}

Json to_json(const std::vector<TensorInfo>& infos) {
  std::vector<Json> items;
  for (const TensorInfo& info : infos) {
    items.push_back(Json::object({{"name", info.name},
                                  {"kind", to_string(info.kind)},
                                  {"optional", info.optional},
                                  {"dtype", to_string(info.dtype)},
                                  {"shape", shape_json(info)}}));
  }
  return items;
}

std::string interface_text(const std::vector<TensorInfo>& inputs,
                           const std::vector<TensorInfo>& overridable_inputs,
                           const std::vector<TensorInfo>& outputs) {
  Table table("lll");
  for (const TensorInfo& info : inputs) table.add({"input", info.name, to_string(info)});
  // Some exporters list every weight as an input.
  constexpr size_t kMaxDefaultsShown = 8;
  const size_t shown = std::min(overridable_inputs.size(), kMaxDefaultsShown);
  for (const TensorInfo& info : std::span(overridable_inputs).first(shown)) {
    table.add({"input", info.name, to_string(info) + ", has a default"});
  }
  if (shown < overridable_inputs.size()) {
    table.add({"input", "...", fmt::format("{} more with defaults", overridable_inputs.size() - shown)});
  }
  for (const TensorInfo& info : outputs) table.add({"output", info.name, to_string(info)});
  return table.text();
}

std::string machine_text(const Context& context) {
  const Engine& engine = context.engine();
  return fmt::format("{} ({}), {}", engine.backend(), engine.target(), counted(context.threads(), "thread"));
}

Json machine_json(const Context& context, const Json& more) {
  const Engine& engine = context.engine();
  Json members{{"backend", engine.backend()},
               {"target", engine.target()},
               {"threads", context.threads()},
               {"fallback_events", to_json(engine.fallback_events())}};
  members.update(more);
  return members;
}

bool is_real(DType dtype) {
  return to_string(dtype).find("float") != std::string_view::npos;
}

std::string type_text(const Tensor& tensor) {
  return fmt::format("{}{}", to_string(tensor.dtype()), to_string(tensor.shape()));
}

}  // namespace planish::cli
