// What goes into which section of an engine file.
#pragma once

#include "compiler/engine_impl.hpp"
#include "compiler/saved_options.hpp"

namespace planish {

/// The options and the model's files, from which any release can build the engine again.
std::vector<Section> source_sections(const Network& network, const BuildOptions& options,
                                     const std::optional<PrecisionReport>& precision_report = {});

/// Lets a freshly built engine get at its model again, to save it or to build from it.
void keep_source(Engine::Impl& engine, const Network& network);

std::string compiled_section_name(const Backend& backend, std::string_view target);

Rope engine_file(const Engine::Impl& engine);

/// An open engine file. Only what is asked for is read.
class EngineFile {
 public:
  explicit EngineFile(const OpenSource& source) : container_(source) {}

  /// The same file, in a form that is cheap to keep: see `OpenSource::retained`.
  EngineFile retained() const { return EngineFile(container_.retained()); }

  SavedOptions options() const;
  Network network() const;
  /// What the model says of itself, with none of its weights read.
  ModelInfo model_info() const;
  /// Nothing if this release has not compiled it for that target.
  std::optional<Compiled> compiled(const Backend& backend, std::string_view target,
                                   const LoadOptions& options) const;
  /// All but what other releases compiled; or all but what any did.
  std::vector<Section> lasting_sections(bool with_compiled) const;

 private:
  explicit EngineFile(Container container) : container_(std::move(container)) {}

  std::vector<Container::Entry> source_entries() const;

  Container container_;
};

}  // namespace planish
