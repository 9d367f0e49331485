#include "pictures.hpp"

#include "input_files.hpp"
#include "inputs.hpp"
#include "planish/file.hpp"
#include "terminal.hpp"

namespace planish::cli {
namespace {

std::vector<std::string> lines_of(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const std::vector<std::byte> bytes = load_bytes(path);
  std::string_view content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (content.find('\0') != std::string_view::npos)
    refuse(fmt::format("{} is not UTF-8 text; save it as that", path));
  if (content.starts_with(kByteOrderMark)) content.remove_prefix(kByteOrderMark.size());
  std::vector<std::string> lines = split(content, content.find('\n') == std::string_view::npos ? '\r' : '\n');
  for (std::string& line : lines) line.erase(line.find_last_not_of(" \t\r") + 1);
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  if (lines.empty()) refuse(fmt::format("{} has no labels", path));
  return lines;
}

}  // namespace

void PictureSettings::declare(Options& options) {
  model_.declare(options);
  options.repeated("images", "IMAGE...", "JPEG, PNG, BMP or PNM files", append_to(paths_));
  options.optional("--labels", "FILE", "The name of each class, one on a line", store_in(labels_path_));
  options.optional("--size", "HEIGHTxWIDTH", "Of the model's input, where it is open",
                   store_size_in(images_));
  options.optional("--fit", "HOW", "letterbox, stretch or crop; the model's own way by default",
                   store_in(options_.fit));
  options.optional("--mean", "M[,M,M]", "A pixel, from 0 to 255, becomes (pixel - M) / S",
                   store_numbers_in(options_.mean));
  options.optional("--scale", "S[,S,S]", "Both are the model's own by default",
                   store_numbers_in(options_.scale));
  options.flag("--bgr", "Blue is the model's first channel", [this] { options_.bgr = true; });
  declare_threads(options, options_.threads);
}

vision::ModelOptions PictureSettings::options() const {
  if (paths_.empty()) refuse("name at least one picture after the model");
  vision::ModelOptions options = options_;
  options.height = images_.height, options.width = images_.width;
  if (!labels_path_.empty()) options.labels = lines_of(labels_path_);
  if (model_.asks_for_build() || !model_.dims().empty() || !model_.uses_compiled())
    options.build = model_.build_options();
  return options;
}

Report PictureSettings::for_each(const std::function<Report(size_t, const Tensor&)>& describe) const {
  Report all{"", Json::object({{"images", Json::array()}})};
  for (size_t i = 0; i < paths_.size(); ++i) {
    show_progress({"pictures", static_cast<double>(i) / static_cast<double>(paths_.size())});
    Json entry = Json::object({{"file", paths_[i]}});
    try {
      const Tensor pixels = vision::read_image(paths_[i]);
      const Report own = describe(i, pixels);
      entry["height"] = pixels.dim(0), entry["width"] = pixels.dim(1);
      entry.update(own.json);
      all.text += fmt::format("{}{}: {}", all.text.empty() ? "" : "\n", printable(paths_[i]), own.text);
    } catch (const Error& error) {
      const std::string_view message = error.what();
      tell(Severity::error, message.find(paths_[i]) != std::string_view::npos
                                ? std::string(message)
                                : fmt::format("{}: {}", paths_[i], message));
      entry["error"] = Json::object({{"code", to_string(error.code())}, {"message", message}});
      all.passed = false;
    }
    all.json["images"].push_back(std::move(entry));
  }
  show_progress({"done", 1});
  return all;
}

}  // namespace planish::cli
