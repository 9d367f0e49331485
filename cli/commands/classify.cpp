#include "pictures.hpp"
#include "terminal.hpp"

namespace planish::cli {
namespace {

class Classify final : public Command {
 public:
  Usage usage() override {
    Usage usage{"classify", "List the best classes of each picture"};
    pictures_.declare(usage.options);
    usage.options.optional("--top", "N", "How many classes; 5 by default",
                           [this](const std::string& value) { top_ = parse_integer(value, 1); });
    return usage;
  }

  Report run() override {
    const vision::ClassifierOptions options{top_, pictures_.options()};
    const vision::Classifier classifier(pictures_.source(), options);
    return pictures_.for_each([&](size_t /*position*/, const Tensor& pixels) {
      const vision::Classification found = classifier(pixels.view());
      Table table("lrr");
      table.add({"label", "class", "score"});
      Json classes = Json::array();
      for (size_t i = 0; i < found.labels.size(); ++i) {
        const int64_t number = found.classes.data<int64_t>()[i];
        const float score = found.scores.data<float>()[i];
        table.add({found.labels[i], std::to_string(number), fmt::format("{:.3f}", score)});
        classes.push_back(Json::object({{"label", found.labels[i]}, {"class", number}, {"score", score}}));
      }
      return Report{fmt::format("{}\n{}", printable(found.labels.at(0)), table.text()),
                    Json::object({{"classes", classes}})};
    });
  }

 private:
  PictureSettings pictures_;
  std::optional<int64_t> top_;
};

}  // namespace

std::unique_ptr<Command> classify_command() {
  return std::make_unique<Classify>();
}

}  // namespace planish::cli
