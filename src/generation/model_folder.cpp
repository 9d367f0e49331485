#include "generation/model_folder.hpp"

#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "generation/refuse.hpp"
#include "planish/file.hpp"
#include "planish/path.hpp"

namespace planish::generation {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

bool is_file(const Path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

/// Calls `read` on the file's content, if there is such a file.
template <class Read>
void read_json(const Path& path, Read read) {
  if (!is_file(path)) return;
  const std::vector<std::byte> bytes = load_bytes(path.string());
  try {
    read(Json::parse(std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size())));
  } catch (const Json::exception& error) {
    refuse(ErrorCode::invalid_model, "{} is not a valid configuration: {}", path.string(), error.what());
  }
}

int64_t integer_in(const Json& number) {
  if (std::abs(number.get<double>()) >= 0x1p63)
    refuse(ErrorCode::invalid_model, "the number {} in the configuration is too large", number.dump());
  return number.get<int64_t>();
}

/// Leaves the value alone if the member is missing or null.
template <class T>
void read_member(const Json& object, const char* name, std::optional<T>& value) {
  if (!object.contains(name) || object[name].is_null()) return;
  value = std::is_integral_v<T> ? static_cast<T>(integer_in(object[name])) : object[name].get<T>();
}

void read_stop_tokens(const Json& object, GenerateOptions& defaults) {
  const Json tokens = object.value("eos_token_id", Json());
  if (tokens.is_null()) return;
  defaults.stop.emplace();
  for (const Json& token : tokens.is_array() ? tokens : Json::array({tokens}))
    defaults.stop->push_back(integer_in(token));
}

void read_search(const Json& object, GenerateOptions& defaults) {
  read_member(object, "top_k", defaults.top_k);
  read_member(object, "top_p", defaults.top_p);
  read_member(object, "repetition_penalty", defaults.repetition_penalty);
  read_member(object, "max_new_tokens", defaults.max_tokens);
  if (object.value("do_sample", Json()) != true) return;
  defaults.temperature = 1;
  read_member(object, "temperature", defaults.temperature);
}

/// A configuration names only files within its folder.
std::string file_in(const Path& folder, const Path& name) {
  if (name.has_root_path() || std::count(name.begin(), name.end(), "..") > 0)
    refuse(ErrorCode::invalid_model, "the configuration names \"{}\", which is outside its folder",
           name.string());
  return (folder / name).string();
}

void read_genai(const Path& folder, const Json& config, ModelFolder& found) {
  const Json &model = config.at("model"), &decoder = model.at("decoder");
  for (const char* part : {"encoder", "embedding", "vision", "speech"}) {
    if (model.contains(part))
      refuse(ErrorCode::invalid_model,
             "{} has a model for \"{}\"; of genai's folders, only lone decoders are supported",
             folder.string(), part);
  }
  found.decoder = file_in(folder, decoder.at("filename").get<std::string>());
  found.config.context_length = integer_in(model.value("context_length", Json(0)));
  for (const char* side : {"inputs", "outputs"})
    found.config.names.merge(decoder.value(side, std::map<std::string, std::string>()));
  read_stop_tokens(model, found.config.defaults);
  const Json search = config.value("search", Json::object());
  read_search(search, found.config.defaults);
  found.config.allows_spare_rows = search.value("past_present_share_buffer", false);
}

/// For config.json, and then for generation_config.json, which overrides it.
void read_transformers(const Json& object, ModelConfig& config) {
  std::optional<int64_t> length;
  for (const char* name : {"n_positions", "max_position_embeddings", "max_target_positions"})
    read_member(object, name, length);
  config.context_length = length.value_or(config.context_length);
  read_member(object, "decoder_start_token_id", config.start_token);
  read_stop_tokens(object, config.defaults);
  read_search(object, config.defaults);
}

void find_optimum_models(const Path& folder, ModelFolder& found) {
  const auto existing = [&](const char* name) {
    return is_file(folder / name) ? (folder / name).string() : "";
  };
  found.encoder = existing("encoder_model.onnx");
  // The halves of a merged decoder, where they are there too, need not be split again.
  for (const char* name :
       {"model.onnx", "decoder_with_past_model.onnx", "decoder_model_merged.onnx", "decoder_model.onnx"}) {
    const bool is_half = std::string_view(name) == "decoder_with_past_model.onnx";
    if (!found.decoder.empty() || (is_half && existing("decoder_model.onnx").empty())) continue;
    found.decoder = existing(name);
    if (is_half && !found.decoder.empty()) found.first_decoder = existing("decoder_model.onnx");
  }
}

}  // namespace

ModelFolder read_model_folder(const std::string& path) {
  const Path folder(path);
  ModelFolder found;
  read_json(folder / "genai_config.json", [&](const Json& config) { read_genai(folder, config, found); });
  if (!found.decoder.empty()) return found;

  for (const char* name : {"config.json", "generation_config.json"})
    read_json(folder / name, [&](const Json& config) { read_transformers(config, found.config); });
  // Repositories on Hugging Face keep their ONNX files in a subfolder.
  for (const Path& place : {folder, folder / "onnx"}) {
    if (found.decoder.empty()) find_optimum_models(place, found);
  }
  if (found.decoder.empty()) {
    refuse(ErrorCode::file_not_found,
           "{} has no genai_config.json, model.onnx, decoder_model_merged.onnx or decoder_model.onnx", path);
  }
  return found;
}

}  // namespace planish::generation
