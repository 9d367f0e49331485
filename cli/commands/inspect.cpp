#include <algorithm>
#include "commands/commands.hpp"
#include "describe.hpp"
#include "model.hpp"
#include "planish/profile.hpp"
#include "terminal.hpp"

namespace planish::cli {
namespace {

std::string context_text(const EpContextInfo& context) {
  std::vector<std::string> parts{
      context.provider, context.sdk_version, context.hardware,
      context.file.empty() ? format_bytes(context.embedded_bytes) + " embedded" : "in " + context.file};
  std::erase(parts, "");
  return joined(parts);
}

/// Some exporters store a whole training configuration.
std::string brief(const std::string& value) {
  constexpr size_t kMaxBytes = 200;
  return value.size() <= kMaxBytes
             ? value
             : fmt::format("({} of text; --json gives it)", format_bytes(std::ssize(value)));
}

std::string facts_text(const ModelInfo& info) {
  std::vector<std::string> opsets;
  for (const auto& [domain, version] : info.opsets) {
    opsets.push_back(fmt::format("{} {}", domain.empty() ? "ai.onnx" : domain, version));
  }
  Table table("ll");
  table.add({"format", fmt::format("{}, {}", to_string(info.format), format_bytes(info.file_bytes))});
  table.add({"IR version", fmt::format("{} ({})", info.ir_version, info.ir_version_string())});
  table.add({"opsets", joined(opsets)});
  if (!info.producer_name.empty()) table.add({"producer", info.producer_name + " " + info.producer_version});
  table.add({"parameters", fmt::format("{}, {}", info.parameter_count, format_bytes(info.weight_bytes))});
  for (const std::string& file : info.data_files) table.add({"data file", file});
  for (const EpContextInfo& context : info.ep_contexts) table.add({"engine", context_text(context)});
  for (const auto& [key, value] : info.metadata) table.add({"metadata", key + " = " + brief(value)});
  return table.text();
}

std::string operators_text(const ModelInfo& info) {
  Table table("rl");
  for (const auto& [op, count] : info.operators) table.add({std::to_string(count), op});
  return table.text();
}

Json members_of(const ModelInfo& info) {
  std::vector<Json> contexts;
  for (const EpContextInfo& context : info.ep_contexts) {
    contexts.push_back(Json::object({{"provider", context.provider},
                                     {"sdk_version", context.sdk_version},
                                     {"hardware", context.hardware},
                                     {"embedded_bytes", context.embedded_bytes},
                                     {"file", context.file}}));
  }
  return {{"format", to_string(info.format)},
          {"ir_version", info.ir_version},
          {"ir_version_string", info.ir_version_string()},
          {"opsets", info.opsets},
          {"producer_name", info.producer_name},
          {"producer_version", info.producer_version},
          {"metadata", info.metadata},
          {"inputs", to_json(info.inputs)},
          {"overridable_inputs", to_json(info.overridable_inputs)},
          {"outputs", to_json(info.outputs)},
          {"operators", info.operators},
          {"parameter_count", info.parameter_count},
          {"weight_bytes", info.weight_bytes},
          {"file_bytes", info.file_bytes},
          {"data_files", info.data_files},
          {"ep_contexts", contexts}};
}

void add_placement(const std::vector<PlacedStep>& steps, std::string& text, Json& members) {
  Table table("lll");
  table.add({"runs on", "operators", "first node"});
  std::vector<Json> entries;
  for (const PlacedStep& step : steps) {
    const std::string device = step.device == Device::cuda ? "cuda" : "cpu";
    std::vector<std::string> ops;
    for (const SourceNode& node : step.nodes) ops.push_back(node.op);
    const std::string first = step.nodes.empty() ? "" : step.nodes.front().name;
    table.add({device, fmt::format("{} ({})", step.op, joined(ops, "+")), first});
    entries.push_back(
        Json::object({{"device", device}, {"op", step.op}, {"operators", ops}, {"first_node", first}}));
  }
  text += "\n" + table.text();
  members["steps"] = entries;
}

void add_traffic(const DeviceTraffic& traffic, std::string& text, Json& members) {
  std::vector<std::string> shapes;
  for (const Shape& shape : traffic.input_shapes) shapes.push_back(to_string(shape));
  // A decoder's cache has many inputs of one shape.
  shapes.erase(std::unique(shapes.begin(), shapes.end()), shapes.end());
  Json counts{{"input_shapes", traffic.input_shapes},
              {"launches", traffic.launches},
              {"bytes_moved", traffic.bytes_moved},
              {"waits", traffic.waits}};
  Table table("ll");
  table.add({"one run, at", joined(shapes)});
  table.add({"launches", std::to_string(traffic.launches)});
  table.add({"read and written", format_bytes(static_cast<int64_t>(traffic.bytes_moved))});
  const auto add_copies = [&](const std::string& label, const std::string& key,
                              const DeviceTraffic::Copies& copies) {
    table.add({label, fmt::format("{}, {}", copies.count, format_bytes(static_cast<int64_t>(copies.bytes)))});
    counts[key] = Json::object({{"count", copies.count}, {"bytes", copies.bytes}});
  };
  add_copies("copies to the GPU", "to_device", traffic.to_device);
  add_copies("copies to the CPU", "to_cpu", traffic.to_cpu);
  add_copies("copies on the GPU", "on_device", traffic.on_device);
  table.add({"waits", std::to_string(traffic.waits)});
  text += "\n" + table.text();
  members["traffic"] = counts;
}

class Inspect final : public Command {
 public:
  Usage usage() override {
    Usage usage{"inspect", "Show a file's kind, versions, inputs, outputs, operators and sizes"};
    model_.declare_source(usage.options);
    usage.options.flag("--graph", "Print the graph too, without weight data",
                       [this] { shows_graph_ = true; });
    usage.options.optional("--backend", "NAME", "List the steps that it would make, and where each runs",
                           store_in(backend_));
    usage.options.optional("--precision", "NAME", "The precision of those steps", store_in(precision_));
    return usage;
  }

  Report run() override {
    const Source source = model_.source();
    const ModelInfo info = inspect(source, {.dims = model_.dims()});
    std::string text =
        joined({facts_text(info), interface_text(info.inputs, info.overridable_inputs, info.outputs),
                operators_text(info)},
               "\n");
    Json members = members_of(info);
    if (!backend_.empty()) add_backend(parse(source), text, members);
    if (shows_graph_) {
      const std::string graph = to_string(parse(source));
      for (const std::string& line : split(graph, '\n')) text += "\n" + printable(line);
      if (!text.ends_with('\n')) text += '\n';
      members["graph"] = graph;
    }
    return {text, members};
  }

 private:
  void add_backend(const Network& network, std::string& text, Json& members) const {
    const BuildOptions options{.dims = model_.dims(), .precision = precision_, .backend = {backend_}};
    add_placement(placement(network, options), text, members);
    if (backend_ != "cuda") return;
    try {
      add_traffic(device_traffic(network, options), text, members);
    } catch (const Error& error) {
      text += fmt::format("\nA run cannot be counted on made-up inputs; --dim may help: {}\n",
                          printable(error.what()));
      members["traffic"] = nullptr;
    }
  }

  ModelSettings model_;
  std::string backend_;
  std::string precision_ = "fp32";
  bool shows_graph_ = false;
};

}  // namespace

std::unique_ptr<Command> inspect_command() {
  return std::make_unique<Inspect>();
}

}  // namespace planish::cli
