// Values of any kind, on their way in and out.
#pragma once

#include "c/arguments.hpp"

namespace planish::c {

/// Copies it all.
Value to_value(const PlanishValue& given);

/// A value and all that it points to.
class ValueDescription : public PlanishValue {
 public:
  /// The value's memory may have come from the host, which is kept to take it back.
  ValueDescription(Value value, std::shared_ptr<Host> host);
  ValueDescription(const ValueDescription&) = delete;
  ValueDescription& operator=(const ValueDescription&) = delete;

 private:
  std::shared_ptr<Host> host_;
  Value value_;
  std::vector<PlanishBytes> strings_;
  std::vector<PlanishBytes> key_strings_;
  std::vector<std::unique_ptr<ValueDescription>> items_;
  std::vector<const PlanishValue*> pointers_;
};

}  // namespace planish::c
