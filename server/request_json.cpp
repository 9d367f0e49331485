#include "request_json.hpp"

#include "messages.hpp"

namespace planish::server {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxDepth = 32, kMaxTreeValues = 100'000;

class RequestReader final : public Json::json_sax_t {
 public:
  RequestJson result;

  bool null() override {
    return data_ != nullptr ? throw Refusal(Status::bad_request, "an input's data has a null") : add(nullptr);
  }
  bool boolean(bool value) override { return number(value, Elements::Kind::boolean, {.natural = value}); }
  bool number_integer(int64_t value) override {
    return number(value, Elements::Kind::negative, {.negative = value});
  }
  bool number_unsigned(uint64_t value) override {
    return number(value, Elements::Kind::natural, {.natural = value});
  }
  bool number_float(double value, const std::string& /*text*/) override {
    return number(value, Elements::Kind::real, {.real = value});
  }
  bool binary(Json::binary_t& /*value*/) override { return false; }

  bool string(std::string& value) override {
    if (data_ == nullptr) return add(std::move(value));
    data_->strings.push_back(std::move(value));
    return end_of_value();
  }

  bool start_object(size_t /*size*/) override {
    if (data_ != nullptr) throw Refusal(Status::bad_request, "an input's data has an object");
    return open(Json::object());
  }

  bool key(std::string& name) override {
    if (open_.back()->contains(name))
      throw Refusal(Status::bad_request, "the key {} appears twice", json_string(name));
    const bool is_in_input = open_.size() == 3 && result.tree.is_object() && result.tree.contains("inputs") &&
                             open_[1] == &result.tree["inputs"] && open_[1]->is_array();
    if (is_in_input && name == "data") data_ = &result.data[open_[1]->size() - 1];
    member_ = &(*open_.back())[name];
    return true;
  }

  bool end_object() override { return open_.pop_back(), true; }

  bool start_array(size_t /*size*/) override {
    if (data_ == nullptr) return open(Json::array());
    ++data_depth_;
    return is_shallow();
  }

  bool end_array() override {
    if (data_ == nullptr) return open_.pop_back(), true;
    --data_depth_;
    return end_of_value();
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    throw Refusal(Status::bad_request, "the request is not valid JSON: {}", error.what());
  }

 private:
  bool end_of_value() {
    if (data_depth_ == 0) data_ = nullptr;
    return true;
  }

  template <class T>
  bool number(T value, Elements::Kind kind, Elements::Number bits) {
    if (data_ == nullptr) return add(value);
    data_->kinds.push_back(kind);
    data_->numbers.push_back(bits);
    return end_of_value();
  }

  Json& place_for_value() {
    if (++tree_values_ > kMaxTreeValues)
      throw Refusal(Status::bad_request, "the request has more than {} values beside its data",
                    kMaxTreeValues);
    return open_.empty() ? result.tree : open_.back()->is_array() ? open_.back()->emplace_back() : *member_;
  }

  bool add(Json value) { return place_for_value() = std::move(value), true; }

  bool open(Json container) {
    open_.push_back(&(place_for_value() = std::move(container)));
    return is_shallow();
  }

  bool is_shallow() const {
    if (open_.size() + data_depth_ > kMaxDepth)
      throw Refusal(Status::bad_request, "the JSON is nested more than {} deep", kMaxDepth);
    return true;
  }

  std::vector<Json*> open_;
  Json* member_ = nullptr;
  size_t tree_values_ = 0;
  /// Set while an input's data is being read.
  Elements* data_ = nullptr;
  size_t data_depth_ = 0;
};

}  // namespace

RequestJson read_request_json(std::string_view text) {
  RequestReader reader;
  Json::sax_parse(text, &reader);
  return std::move(reader.result);
}

}  // namespace planish::server
