// A model in the ONNX Runtime that the user has installed. Nothing here needs its headers.
#pragma once

#include "backends/onnxruntime/providers.hpp"
#include "formats/source.hpp"
#include "graph/operator.hpp"

namespace planish::ort {

struct SessionSettings {
  /// An ONNX file, and then the data file that it names, if any.
  std::vector<Blob> files{};
  std::vector<std::string> inputs{};
  /// The element type of each input, which an empty sequence does not carry.
  std::vector<DType> input_types{};
  std::vector<std::string> outputs{};
  /// As `installed_provider` gives it.
  std::string provider{};
  ProviderOptions provider_options{};
  bool optimize = true;
  size_t threads = 1;
  /// If set, runs are profiled into a file whose path starts with this.
  std::string profile_prefix{};
};

class Session {
 public:
  virtual ~Session() = default;

  /// Any number of threads may run at once. The environment gives the outputs' memory, and is asked on the
  /// caller's thread whether to stop. Throws `invalid_input` or `run_failed`.
  virtual std::vector<Value> run(std::span<const Value> inputs, Environment& environment) const = 0;
  /// Writes the profile, and gives its path.
  virtual std::string end_profiling() = 0;
};

/// The full name of the provider with this short one. Throws `backend_unavailable`, saying what to install.
std::string installed_provider(const std::string& name);

std::unique_ptr<Session> open_session(const SessionSettings& settings);

}  // namespace planish::ort
