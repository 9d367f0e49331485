#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <set>

#include "commands/commands.hpp"
#include "describe.hpp"
#include "destination.hpp"
#include "inputs.hpp"
#include "planish/npy.hpp"
#include "planish/path.hpp"
#include "stopwatch.hpp"
#include "terminal.hpp"

namespace planish::cli {
namespace {

constexpr int64_t kMaxShown = 6;

/// The outputs flattened into plain tensors, each of which is written to one file.
struct Arrays {
  std::vector<std::string> names;
  std::vector<Tensor> tensors;

  void add(const std::string& name, const Value& value) {
    if (value.is_tensor()) {
      names.push_back(name);
      tensors.push_back(value.tensor());
    } else if (value.kind() == Value::Kind::map) {
      add(name + ".keys", value.map_keys());
      add(name + ".values", value.map_values());
    } else if (value.is_none() || value.items().empty()) {
      tell(Severity::info,
           fmt::format("output \"{}\" is {}", name, value.is_none() ? "none" : "an empty sequence"));
    } else if (share_keys(value.items())) {
      add(name + ".keys", value.items().front().map_keys());
      add(name + ".values", stacked_values(value.items()));
    } else {
      for (size_t i = 0; i < value.items().size(); ++i) add(fmt::format("{}.{}", name, i), value.items()[i]);
    }
  }

 private:
  /// A classifier gives a map for each row, all with the same keys.
  static bool share_keys(const std::vector<Value>& maps) {
    if (maps.front().kind() != Value::Kind::map || maps.front().map_values().dtype() == DType::string)
      return false;
    const std::vector<std::byte> keys = to_npy(maps.front().map_keys().view());
    return std::ranges::all_of(maps, [&](const Value& map) { return to_npy(map.map_keys().view()) == keys; });
  }

  static Tensor stacked_values(const std::vector<Value>& maps) {
    const Tensor& first = maps.front().map_values();
    Tensor stack(first.dtype(), {std::ssize(maps), first.size()});
    auto* row = static_cast<std::byte*>(stack.raw());
    for (const Value& map : maps) {
      row = std::copy_n(static_cast<const std::byte*>(map.map_values().raw()), first.byte_size(), row);
    }
    return stack;
  }
};

/// Whether `Arrays` could give this file to an output with that stem: "y.npy", "y.3.npy" or "y.3.keys.npy".
bool is_file_of(std::string_view file, std::string_view stem) {
  if (!file.starts_with(stem)) return false;
  file.remove_prefix(stem.size());
  const size_t index_end = file.find_first_not_of("0123456789", 1);
  if (file.starts_with('.') && index_end > 1 && index_end != std::string_view::npos)
    file.remove_prefix(index_end);
  return file == ".npy" || file == ".keys.npy" || file == ".values.npy";
}

/// An earlier run may have written more files for a sequence or an optional. They would be mistaken for this
/// run's.
std::vector<std::string> stale_files(const std::string& folder, const Outputs& outputs,
                                     const std::vector<FileContent>& written) {
  std::vector<std::string> containers;
  for (const auto& [name, value] : outputs) {
    if (!value.is_tensor()) containers.push_back(name);
  }
  const std::vector<std::string> stems = file_stems(containers);
  std::set<std::string> stale;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(Path(folder), missing)) {
    const std::string file = entry.path().filename().string();
    if (std::ranges::any_of(stems, [&](const std::string& stem) { return is_file_of(file, stem); }))
      stale.insert(file);
  }
  for (const FileContent& file : written) stale.erase(file.name);
  return {stale.begin(), stale.end()};
}

bool is_complex(DType dtype) {
  return dtype == DType::complex64 || dtype == DType::complex128;
}

/// The range and mean of a tensor's elements, for display.
struct Summary {
  explicit Summary(const Tensor& tensor) {
    if (is_complex(tensor.dtype())) return;
    const Tensor head(tensor.dtype(), {std::min(tensor.size(), kMaxShown)}, tensor.raw(), nullptr);
    const std::vector<std::string> first = spelt(head);
    text = fmt::format("[{}{}]", joined(first, " "), tensor.size() > kMaxShown ? " ..." : "");
    if (tensor.dtype() == DType::string) return;

    double sum = 0;
    const Tensor reals = astype(tensor, DType::float64);
    for (const double real : reals.values<double>()) {
      if (!std::isfinite(real)) {
        ++not_finite;
        continue;
      }
      least = std::fmin(least, real);
      most = std::fmax(most, real);
      sum += real;
    }
    mean = sum / static_cast<double>(tensor.size() - not_finite);
    if (tensor.size() <= kMaxShown) return;
    text += fmt::format("  min {:.4g}, mean {:.4g}, max {:.4g}", least, mean, most);
    if (not_finite > 0) text += fmt::format(", {} not finite", not_finite);
  }

  std::string text;
  /// Of the finite elements.
  double least = NAN;
  double mean = NAN;
  double most = NAN;
  int64_t not_finite = 0;

 private:
  static std::vector<std::string> spelt(const Tensor& tensor) {
    std::vector<std::string> words;
    if (tensor.dtype() == DType::string) {
      for (const std::string& string : tensor.values<std::string>()) words.push_back('"' + string + '"');
    } else if (tensor.dtype() == DType::uint64) {
      for (const uint64_t integer : tensor.values<uint64_t>()) words.push_back(std::to_string(integer));
    } else if (is_real(tensor.dtype())) {
      const Tensor reals = astype(tensor, DType::float64);
      for (const double real : reals.values<double>()) words.push_back(fmt::format("{:.5g}", real));
    } else {
      const Tensor integers = astype(tensor, DType::int64);
      for (const int64_t integer : integers.values<int64_t>()) words.push_back(std::to_string(integer));
    }
    return words;
  }
};

class Run final : public Command {
 public:
  Usage usage() override {
    Usage usage{"run", "Run once; summarise the outputs, and write them as .npy"};
    usage.options.optional("-o,--output", "DIR", "The folder for one file per output", store_in(folder_));
    destination_.declare(usage.options);
    settings_.declare(usage.options);
    usage.options.optional("--timeout", "SECONDS", "Stop a run that takes longer",
                           [this](const std::string& value) { limits_.timeout = parse_real(value); });
    return usage;
  }

  Report run() override {
    const Engine engine = settings_.model().open();
    const RunInputs inputs = settings_.unmixed_inputs(engine);
    Context context = engine.context(settings_.context_options());
    const Stopwatch stopwatch;
    const Outputs outputs = context.run(inputs.values, limits_);
    const double seconds = stopwatch.seconds();

    Arrays arrays;
    for (const auto& [name, value] : outputs) arrays.add(name, value);
    const std::vector<std::string> files =
        folder_.empty() ? std::vector<std::string>() : save(arrays, outputs);

    Table table("lll");
    std::vector<Json> items;
    for (size_t i = 0; i < arrays.names.size(); ++i) {
      const Tensor& tensor = arrays.tensors[i];
      const Summary summary(tensor);
      table.add({files.empty() ? arrays.names[i] : files[i], type_text(tensor), summary.text});
      items.push_back(Json::object({{"name", arrays.names[i]},
                                    {"dtype", to_string(tensor.dtype())},
                                    {"shape", tensor.shape()},
                                    {"min", summary.least},
                                    {"mean", summary.mean},
                                    {"max", summary.most},
                                    {"not_finite", summary.not_finite},
                                    {"file", files.empty() ? Json() : Json(files[i])}}));
    }
    return {
        fmt::format("{}first run: {} on {}\n", table.text(), format_seconds(seconds), machine_text(context)),
        machine_json(context, {{"seconds", seconds}, {"random_inputs", inputs.random}, {"outputs", items}})};
  }

 private:
  std::vector<std::string> save(const Arrays& arrays, const Outputs& outputs) const {
    std::vector<std::vector<std::byte>> contents;
    for (const Tensor& tensor : arrays.tensors) contents.push_back(to_npy(tensor.view()));
    std::vector<FileContent> files;
    std::vector<std::string> paths;
    for (const std::string& stem : file_stems(arrays.names)) {
      files.push_back({stem + ".npy", contents[files.size()]});
      paths.push_back(path_in(folder_, files.back().name));
    }
    destination_.write(folder_, files, stale_files(folder_, outputs, files));
    return paths;
  }

  RunSettings settings_;
  Destination destination_;
  std::string folder_;
  RunOptions limits_;
};

}  // namespace

std::unique_ptr<Command> run_command() {
  return std::make_unique<Run>();
}

}  // namespace planish::cli
