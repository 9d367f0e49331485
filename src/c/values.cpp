#include "c/values.hpp"

#include "base/fail.hpp"
#include "c/descriptions.hpp"

namespace planish::c {
namespace {

// Far more than any model has. It ends a value that holds itself.
constexpr int kMaxNesting = 8;

Tensor copy_of(const PlanishTensor& given) {
  if (given.device != PLANISH_DEVICE_CPU)
    fail(ErrorCode::invalid_input, "a value's tensors must be on the CPU");
  return to_input("", given).value.tensor().clone();
}

Value nested_value(const PlanishValue& given, int nesting) {
  if (nesting > kMaxNesting)
    fail(ErrorCode::limit_exceeded, "sequences are nested more than {} deep", kMaxNesting);
  switch (given.kind) {
    case PLANISH_KIND_UNKNOWN:
      return {};
    case PLANISH_KIND_TENSOR:
      return copy_of(given.tensor);
    case PLANISH_KIND_MAP:
      return Value::map(copy_of(given.keys), copy_of(given.tensor));
    case PLANISH_KIND_SEQUENCE:
    case PLANISH_KIND_MAP_SEQUENCE: {
      std::vector<Value> items;
      for (const PlanishValue* item : array_of(given.items, given.item_count, "a sequence's items"))
        items.push_back(nested_value(required(item, "a sequence's item"), nesting + 1));
      return Value::sequence(std::move(items));
    }
    default:
      fail(ErrorCode::invalid_input, "{} is not a kind of value", given.kind);
  }
}

}  // namespace

Value to_value(const PlanishValue& given) {
  return nested_value(given, 0);
}

ValueDescription::ValueDescription(Value value, std::shared_ptr<Host> host)
    : PlanishValue{}, host_(std::move(host)), value_(std::move(value)) {
  switch (value_.kind()) {
    case Value::Kind::none:
      break;
    case Value::Kind::tensor:
      kind = PLANISH_KIND_TENSOR;
      tensor = describe(value_.tensor(), strings_);
      break;
    case Value::Kind::map:
      kind = PLANISH_KIND_MAP;
      tensor = describe(value_.map_values(), strings_);
      keys = describe(value_.map_keys(), key_strings_);
      break;
    case Value::Kind::sequence:
      kind = PLANISH_KIND_SEQUENCE;
      for (const Value& item : value_.items()) {
        items_.push_back(std::make_unique<ValueDescription>(item, nullptr));
        pointers_.push_back(items_.back().get());
      }
      items = pointers_.data();
      item_count = pointers_.size();
      break;
  }
}

}  // namespace planish::c

void planish_value_free(const PlanishValue* value) {
  delete static_cast<const planish::c::ValueDescription*>(value);
}
