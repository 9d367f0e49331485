#pragma once

#include "compiler/variants.hpp"
#include "runtime/runner.hpp"

namespace planish {

/// What a context has been given for overridable inputs. Indices are those of `Engine::input`.
class Overrides {
 public:
  /// An overridable input that is part of the `state` is fed in every run.
  Overrides(const Engine& engine, const std::map<std::string, std::string>& state);

  /// What runs while nothing is overridden: the engine, or the variant that its state needs.
  const Variant& base() const { return base_; }
  bool is_state(size_t index) const;

  /// `owner` keeps the view's memory alive, if the caller does not.
  void set(size_t index, const TensorView& view, Value owner = {});
  void unset(size_t index);
  void clear() { entries_.clear(); }

  /// Which inputs are overridden, in order.
  std::vector<size_t> indices() const;
  /// Compares without allocating.
  bool has_indices(const std::vector<size_t>& others) const;
  /// The variant for those.
  Engine variant() const;
  /// Takes a runner of that variant.
  void feed(Runner& runner) const;

  struct Entry {
    size_t index = 0;
    TensorView view;
    Value owner;
  };
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  const Engine& engine_;
  Variant base_;
  /// Sorted by index.
  std::vector<Entry> entries_;
};

}  // namespace planish
