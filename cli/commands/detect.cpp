#include <filesystem>
#include <set>

#include "annotation.hpp"
#include "destination.hpp"
#include "pictures.hpp"
#include "planish/path.hpp"
#include "terminal.hpp"

namespace planish::cli {
namespace {

Report listed(const vision::Detections& found) {
  Table table("lrrrrr");
  table.add({"label", "score", "left", "top", "right", "bottom"});
  Json detections = Json::array();
  for (size_t i = 0; i < found.labels.size(); ++i) {
    const float score = found.scores.data<float>()[i];
    const std::span<const float> box = found.boxes.values<float>().subspan(4 * i, 4);
    std::vector<std::string> cells{found.labels[i], fmt::format("{:.3f}", score)};
    for (const float side : box) cells.push_back(fmt::format("{:.1f}", side));
    table.add(cells);
    detections.push_back(Json::object({{"label", found.labels[i]},
                                       {"class", found.classes.data<int64_t>()[i]},
                                       {"score", score},
                                       {"box", std::vector(box.begin(), box.end())}}));
  }
  return {
      fmt::format("{}\n{}", counted(detections.size(), "detection"), detections.empty() ? "" : table.text()),
      Json::object({{"detections", detections}})};
}

bool is_named_as_jpeg(const Path& path) {
  return std::set<std::string>{".jpg", ".jpeg", ".JPG", ".JPEG"}.contains(path.extension().string());
}

class Detect final : public Command {
 public:
  Usage usage() override {
    Usage usage{"detect", "List the objects in each picture, and draw them"};
    Options& options = usage.options;
    pictures_.declare(options);
    options.optional("-o,--output", "DIR", "Draw the boxes on copies of the pictures here",
                     store_in(folder_));
    options.optional("--confidence", "SCORE", "The score that a box must exceed; 0.25 by default",
                     [this](const std::string& value) { options_.confidence = parse_fraction(value); });
    options.optional("--iou", "OVERLAP", "Drop a box that overlaps a better one by more; 0.5 by default",
                     [this](const std::string& value) { options_.iou = parse_fraction(value); });
    options.optional("--max-detections", "N", "300 by default",
                     [this](const std::string& value) { options_.max_detections = parse_integer(value, 1); });
    options.optional("--family", "NAME", "The kind of detector, where its outputs do not tell",
                     store_in(options_.family));
    destination_.declare(options);
    return usage;
  }

  Report run() override {
    options_.model = pictures_.options();
    const std::vector<std::string> names = folder_.empty() ? std::vector<std::string>() : names_of_copies();
    const vision::Detector detector(pictures_.source(), options_);
    return pictures_.for_each([&](size_t position, const Tensor& pixels) {
      const vision::Detections found = detector(pixels.view());
      Report report = listed(found);
      if (folder_.empty()) return report;
      const std::string& name = names[position];
      const std::vector<std::byte> file = annotated(pixels, found, is_named_as_jpeg(name));
      destination_.write(folder_, {{name, file}}, {});
      report.json["drawn"] = path_in(folder_, name);
      return report;
    });
  }

 private:
  std::vector<std::string> names_of_copies() const {
    std::vector<std::string> names;
    std::set<Path> originals;
    std::error_code unreadable;
    for (const Path path : pictures_.paths()) {
      names.push_back(path.stem().string());
      originals.insert(std::filesystem::weakly_canonical(path, unreadable));
    }
    names = file_stems(names);
    for (size_t i = 0; i < names.size(); ++i) {
      const Path original = pictures_.paths()[i];
      names[i] += is_named_as_jpeg(original) ? original.extension().string() : ".png";
      const std::string path = path_in(folder_, names[i]);
      if (originals.contains(std::filesystem::weakly_canonical(Path(path), unreadable)))
        refuse(fmt::format("a copy would replace the picture {}; choose another folder", path));
      destination_.check(path);
    }
    return names;
  }

  PictureSettings pictures_;
  vision::DetectorOptions options_;
  Destination destination_;
  std::string folder_;
};

}  // namespace

std::unique_ptr<Command> detect_command() {
  return std::make_unique<Detect>();
}

}  // namespace planish::cli
