#include "compiler/engine_file.hpp"

#include <set>

#include "base/log.hpp"
#include "base/release.hpp"
#include "compiler/network_impl.hpp"
#include "ops/attribute_check.hpp"
#include "ops/families.hpp"

namespace planish {
namespace {

constexpr std::string_view kOptions = "options";
constexpr std::string_view kSourcePrefix = "source/";
constexpr std::string_view kCompiledPrefix = "compiled/";

std::string our_prefix() {
  return text("{}{}/", kCompiledPrefix, kCodeHash);
}

std::vector<std::pair<std::string, std::string>> plugin_operators(const Graph& graph) {
  std::set<std::pair<std::string, std::string>> used;
  for_each_node(graph, [&](const Node& node) {
    if (find_operator(node.domain, node.op, node.opset) != nullptr) used.emplace(node.domain, node.op);
  });
  for (const OpDef& def : built_in_operators()) used.erase({std::string(def.domain), std::string(def.name)});
  return {used.begin(), used.end()};
}

/// A stored model with attributes that are now refused still builds, and gives the answers that it gave
/// before.
Network with_attributes_excused(Network network) {
  if (unknown_attributes(network.impl().model.graph).empty()) return network;
  auto excused = std::make_shared<Network::Impl>(network.impl());
  for (const Diagnostic& problem : excuse_unknown_attributes(excused->model.graph))
    log_message(Severity::warning, "the engine's model would be refused in a new build: {}", problem);
  return Network(std::move(excused));
}

void add_model_sections(std::vector<Section>& sections, const Network& network) {
  for (const Blob& blob : source_blobs(network)) {
    sections.push_back({text("{}{}", kSourcePrefix, blob.name), Rope(blob.bytes)});
  }
}

}  // namespace

std::vector<Section> source_sections(const Network& network, const BuildOptions& options,
                                     const std::optional<PrecisionReport>& precision_report) {
  const Graph& graph = network.impl().model.graph;
  const std::string json =
      write_options({options, plugin_operators(graph), !has_excused_attributes(graph), precision_report});
  std::vector<Section> sections{{std::string(kOptions), Rope(Bytes::of(json))}};
  add_model_sections(sections, network);
  return sections;
}

void keep_source(Engine::Impl& engine, const Network& network) {
  const std::vector<Blob>& files = network.impl().blobs;
  if (files.empty()) {
    // An edited network has no files until it is saved.
    engine.network = [network] { return network; };
    engine.stored_sections = [network, options = engine.options, precision_report = engine.precision_report] {
      return source_sections(network, options, precision_report);
    };
    return;
  }
  // The network itself may hold decoded copies of weights, so only its files are kept.
  engine.network = [files, is_excused = has_excused_attributes(network.impl().model.graph)] {
    const Network again = network_from_blobs(files);
    return is_excused ? with_attributes_excused(again) : again;
  };
  engine.stored_sections = [sections = source_sections(network, engine.options, engine.precision_report)] {
    return sections;
  };
}

std::string compiled_section_name(const Backend& backend, std::string_view target) {
  return text("{}{}/{}", our_prefix(), backend.name(), target);
}

Rope engine_file(const Engine::Impl& engine) {
  std::vector<Section> sections = engine.stored_sections();
  for (const auto& [name, compiled] : engine.fresh_sections) {
    sections.push_back({name, write_compiled(compiled)});
  }
  return write_container(sections);
}

SavedOptions EngineFile::options() const {
  const Container::Entry* entry = container_.find(kOptions);
  if (entry == nullptr) container_.fail_damaged("it has no options");
  const Bytes json = container_.read(*entry);
  try {
    return read_options(json.view);
  } catch (const Error& error) {
    container_.fail_damaged(error.what());
  }
}

std::vector<Container::Entry> EngineFile::source_entries() const {
  std::vector<Container::Entry> entries = container_.entries();
  std::erase_if(entries,
                [](const Container::Entry& entry) { return !entry.name.starts_with(kSourcePrefix); });
  if (entries.empty()) container_.fail_damaged("it holds no model");
  return entries;
}

Network EngineFile::network() const {
  std::vector<Blob> blobs;
  for (const Container::Entry& entry : source_entries()) {
    blobs.push_back({entry.name.substr(kSourcePrefix.size()), container_.snapshot(entry)});
  }
  const Network stored = network_from_blobs(std::move(blobs));
  return options().attributes_checked ? stored : with_attributes_excused(stored);
}

ModelInfo EngineFile::model_info() const {
  const Container::Entry model = source_entries().front();
  return inspect_blob(
      {model.name.substr(kSourcePrefix.size()), container_.source().map().slice(model.offset, model.size)});
}

std::optional<Compiled> EngineFile::compiled(const Backend& backend, std::string_view target,
                                             const LoadOptions& options) const {
  const Container::Entry* entry = container_.find(compiled_section_name(backend, target));
  if (entry == nullptr) return std::nullopt;
  const auto progress = [&](double fraction) { report(options.progress, "read", fraction); };
  Bytes section = options.mmap ? container_.map(*entry) : container_.read(*entry, progress);
  // If the weights stayed in the file's buffer, they would keep the stored model in memory with them.
  if (!options.mmap && container_.source().shares_owned_buffer()) section = Bytes::copy(section.view);
  try {
    return read_compiled(section);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::missing_plugin || error.code() == ErrorCode::out_of_memory) throw;
    container_.fail_damaged(error.what());
  }
}

std::vector<Section> EngineFile::lasting_sections(bool with_compiled) const {
  std::vector<Section> sections;
  try {
    const std::vector<Container::Entry> model_files = source_entries();
    for (const Container::Entry& entry : container_.entries()) {
      const bool is_usable = with_compiled && entry.name.starts_with(our_prefix());
      if (entry.name.starts_with(kCompiledPrefix) && !is_usable) continue;
      if (model_files.size() == 1 || !entry.name.starts_with(kSourcePrefix)) {
        sections.push_back({entry.name, Rope(container_.read(entry))});
      } else if (entry.name == model_files.front().name) {
        // A stored data file may hold other models' weights too. Reading the model leaves those behind.
        add_model_sections(sections, network());
      }
    }
  } catch (const Error& error) {
    fail(error.code(), "a loaded engine is saved from its file, which is not as it was written: {}",
         error.what());
  }
  return sections;
}

Network parse_engine(const OpenSource& source) {
  return EngineFile(source).network();
}

ModelInfo inspect_engine(const OpenSource& source) {
  const EngineFile file(source);
  ModelInfo info = file.model_info();
  const BuildOptions options = file.options().build;
  apply_sizes(options, info.inputs, info.outputs);
  info.overridable_inputs = with_dims(std::move(info.overridable_inputs), options.dims);
  info.format = Format::engine;
  info.file_bytes = static_cast<int64_t>(source.size());
  return info;
}

}  // namespace planish
