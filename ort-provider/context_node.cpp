#include "context_node.hpp"

#include <algorithm>
#include <climits>
#include <filesystem>

#include "planish/epcontext.hpp"
#include "planish/file.hpp"

namespace planish::provider {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDomain = "com.microsoft";
constexpr const char* kOperator = "EPContext";

/// Empty if it is absent.
std::string attribute_of(const OrtNode* node, const char* name, OrtOpAttrType type) {
  const OrtOpAttr* attribute = nullptr;
  ort->ReleaseStatus(ort->Node_GetAttributeByName(node, name, &attribute));
  return attribute != nullptr ? read_attribute(attribute, type) : "";
}

/// Both of the node's flags are set unless it says otherwise.
bool flag_of(const OrtNode* node, const char* name) {
  return attribute_of(node, name, ORT_OP_ATTR_INT) != std::string(sizeof(int64_t), '\0');
}

/// The location comes from the model, so it must stay in the model's folder, links included. That is also the
/// folder that the model links to, as in the Hugging Face cache.
fs::path engine_path(const fs::path& model, const std::string& location) {
  if (model.empty()) {
    throw Error(ErrorCode::external_data,
                "the engine is in the file " + location +
                    "; for a model in memory, give its path as ep.context_file_path");
  }
  const fs::path folder = fs::absolute(model).parent_path();
  fs::path path = fs::weakly_canonical(folder / location);
  const auto is_inside = [&](const fs::path& home) {
    return std::ranges::mismatch(home, path).in1 == home.end();
  };
  const bool is_at_home = is_inside(fs::weakly_canonical(folder)) ||
                          is_inside(fs::weakly_canonical(fs::absolute(model)).parent_path());
  if (fs::path(location).has_root_path() || !is_at_home) {
    throw Error(ErrorCode::external_data, "the engine's file " + location + " is outside the model's folder");
  }
  if (!fs::is_regular_file(path)) {
    throw Error(ErrorCode::external_data,
                "the engine's file " + path.string() + " is missing; it must be copied along with the model");
  }
  return path;
}

bool refers_to(const fs::path& model, const std::string& engine_file) {
  try {
    return fs::is_regular_file(model) &&
           std::ranges::count(inspect(model).ep_contexts, engine_file, &EpContextInfo::file) > 0;
  } catch (const Error&) {
    return false;
  }
}

/// Gives the name of the file.
std::string save_beside(const Engine& engine, size_t number, const std::string& model,
                        const Settings& settings) {
  if (settings.context_path.empty() && model.empty()) {
    throw Error(ErrorCode::invalid_option,
                "an engine that is not embedded needs the path of the model to write");
  }
  // This is ONNX Runtime's default location.
  const fs::path target = settings.context_path.empty()
                              ? fs::path(model).replace_extension().string() + "_ctx.onnx"
                              : settings.context_path;
  const std::string model_file = target.filename().string();
  std::string engine_file = model_file + (number == 0 ? "" : "." + std::to_string(number)) + ".planish";
  // ONNX Runtime writes the new model later. Until then, the old one must not be left with a new engine.
  std::vector<std::string> obsolete;
  if (refers_to(target, engine_file)) obsolete.push_back(model_file);
  const std::vector<std::byte> content = engine.serialize();
  save_files(target.parent_path().string(), {{engine_file, content}}, obsolete);
  return engine_file;
}

std::vector<const char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  for (const std::string& string : strings) pointers.push_back(string.c_str());
  return pointers;
}

class AttributeList {
 public:
  AttributeList() = default;
  AttributeList(const AttributeList&) = delete;
  AttributeList& operator=(const AttributeList&) = delete;
  /// A node takes ownership of its attributes and nulls them, so only the rest are released.
  ~AttributeList() { std::ranges::for_each(items, ort->ReleaseOpAttr); }

  void add(const char* name, int64_t value) {
    items.push_back(ask<OrtOpAttr*>(ort->CreateOpAttr, name, &value, 1, ORT_OP_ATTR_INT));
  }
  void add(const char* name, std::string_view value) {
    if (value.size() > INT_MAX) {
      throw Error(ErrorCode::limit_exceeded, "an engine of over 2 GiB cannot be embedded in an ONNX file");
    }
    items.push_back(ask<OrtOpAttr*>(ort->CreateOpAttr, name, value.data(), static_cast<int>(value.size()),
                                    ORT_OP_ATTR_STRING));
  }

  std::vector<OrtOpAttr*> items;
};

}  // namespace

bool is_context_node(const OrtNode* node) {
  return ask_text(ort->Node_GetOperatorType, node) == kOperator &&
         ask_text(ort->Node_GetDomain, node) == kDomain;
}

bool is_our_context_node(const OrtNode* node) {
  return is_context_node(node) && attribute_of(node, "source", ORT_OP_ATTR_STRING) == kProviderName;
}

WiredEngine load_context_node(const OrtNode* node, const std::string& model, const Settings& settings) {
  const std::string name = "the EPContext node \"" + ask_text(ort->Node_GetName, node) + "\"";
  const auto payload =
      std::make_shared<const std::string>(attribute_of(node, "ep_cache_context", ORT_OP_ATTR_STRING));
  if (payload->empty() || !flag_of(node, "main_context")) {
    throw Error(ErrorCode::damaged_engine, name + " holds no engine");
  }
  const Source source = flag_of(node, "embed_mode")
                            ? Source(std::as_bytes(std::span(*payload)), payload)
                            : Source(engine_path(model.empty() ? settings.context_path : model, *payload));
  WiredEngine wired{load(source, settings.load), {names_of(inputs_of(node)), names_of(outputs_of(node))}};
  if (wired.wiring.inputs.size() != wired.engine.inputs().size() ||
      wired.wiring.outputs.size() != wired.engine.outputs().size()) {
    throw Error(ErrorCode::damaged_engine, name + " does not have the inputs and outputs of its engine");
  }
  return wired;
}

Owned<OrtNode> make_context_node(const WiredEngine& wired, const std::string& name, size_t number,
                                 const std::string& model, const Settings& settings) {
  AttributeList attributes;
  attributes.add("source", kProviderName);
  attributes.add("ep_sdk_version", version());
  attributes.add("main_context", 1);
  attributes.add("embed_mode", settings.embeds ? 1 : 0);
  if (settings.embeds) {
    const std::vector<std::byte> file = wired.engine.serialize();
    attributes.add("ep_cache_context", {reinterpret_cast<const char*>(file.data()), file.size()});
  } else {
    attributes.add("ep_cache_context", save_beside(wired.engine, number, model, settings));
  }
  const std::vector<const char*> inputs = c_strings(wired.wiring.inputs);
  const std::vector<const char*> outputs = c_strings(wired.wiring.outputs);
  return {ask<OrtNode*>(ort->GetModelEditorApi()->CreateNode, kOperator, kDomain, name.c_str(), inputs.data(),
                        inputs.size(), outputs.data(), outputs.size(), attributes.items.data(),
                        attributes.items.size()),
          ort->ReleaseNode};
}

}  // namespace planish::provider
