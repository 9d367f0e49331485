#include <algorithm>
#include <utility>

#include "api/context_impl.hpp"
#include "compiler/engine_impl.hpp"
#include "runtime/names.hpp"
#include "runtime/signature.hpp"

namespace planish {
namespace {

using Turn = Context::Impl::Turn;

}  // namespace

Input::Input(std::string input_name, const TensorView& input_view)
    : name(std::move(input_name)),
      value(Tensor(input_view.dtype(), Shape(input_view.shape().begin(), input_view.shape().end()),
                   input_view.raw(), nullptr)) {
  // The value does not remember the device.
  check_input({.name = name}, input_view);
}

Input::Input(std::string input_name, Value input_value)
    : name(std::move(input_name)), value(std::move(input_value)) {}

const Value& Outputs::value(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::first);
  if (found != entries_.end()) return found->second;
  std::vector<std::string> names;
  for (const Entry& entry : entries_) names.push_back(entry.first);
  fail(ErrorCode::invalid_input, "there is no value \"{}\"; there are {}", name, quoted_list(names));
}

const Value& Outputs::value(size_t position) const {
  if (position >= size()) fail(ErrorCode::invalid_input, "there is no value {} of {}", position, size());
  return entries_[position].second;
}

Context::Context(const Engine& engine, const ContextOptions& options)
    : impl_(checking_memory([&] { return std::make_unique<Impl>(engine, options); })) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

const Engine& Context::engine() const {
  return impl_->engine();
}

size_t Context::threads() const {
  return impl_->threads();
}

size_t Context::workspace_bytes() const {
  return Turn(*impl_)->runner().workspace_bytes();
}

Outputs Context::run(const std::vector<Input>& inputs, const RunOptions& options) {
  return checking_memory([&] {
    const Turn context(*impl_);
    context->clear();
    try {
      for (const Input& input : inputs) context->set_input(engine().input_index(input.name), input.value);
      context->run(options);
    } catch (...) {
      context->clear();
      throw;
    }
    context->clear();
    std::vector<Outputs::Entry> entries;
    for (size_t i = 0; i < engine().outputs().size(); ++i) {
      if (context->state().has_output(i)) continue;
      entries.emplace_back(engine().outputs()[i].name, context->take_output(i));
    }
    return Outputs(std::move(entries));
  });
}

void Context::set_input(size_t index, const TensorView& view) {
  checking_memory([&] { Turn(*impl_)->set_input(index, view); });
}

void Context::set_input(size_t index, Value value) {
  checking_memory([&] { Turn(*impl_)->set_input(index, std::move(value)); });
}

void Context::set_output(size_t index, void* memory, size_t capacity_bytes, Device device) {
  Turn(*impl_)->set_output(index, memory, capacity_bytes, device);
}

void Context::clear() {
  Turn(*impl_)->clear();
}

void Context::run() {
  run_with({});
}

void Context::run_with(const RunOptions& options) {
  Turn(*impl_)->run(options);
}

TensorView Context::output(size_t index) const {
  return Turn(*impl_)->output_view(index);
}

const Value& Context::output_value(size_t index) const {
  return Turn(*impl_)->output(index);
}

Value Context::take_output(size_t index) {
  return checking_memory([&] { return Turn(*impl_)->take_output(index); });
}

void Context::prepare(const std::map<std::string, Shape>& shapes) {
  checking_memory([&] { Turn(*impl_)->prepare(shapes); });
}

void Context::cancel() {
  impl_->cancel();
}

Outputs Context::get_state() const {
  return checking_memory([&] { return Turn(*impl_)->state().get(); });
}

void Context::set_state(const std::vector<Input>& values) {
  checking_memory([&] { Turn(*impl_)->state().set(values); });
}

void Context::truncate_state(std::string_view name, int64_t axis, int64_t length) {
  checking_memory([&] { Turn(*impl_)->state().truncate(name, axis, length); });
}

void Context::reset_state() {
  checking_memory([&] { Turn(*impl_)->state().reset(); });
}

}  // namespace planish
