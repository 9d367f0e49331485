#include <utility>

#include "api/context_pool.hpp"
#include "base/release.hpp"
#include "base/save.hpp"
#include "compiler/engine_file.hpp"
#include "runtime/names.hpp"

namespace planish {

Engine::Engine(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {
  if (!impl_->pool) impl_->pool = std::make_shared<ContextPool>(*impl_, QueueOptions{.max_batch = 1});
}

const std::vector<TensorInfo>& Engine::inputs() const {
  return impl_->compiled.inputs;
}

const std::vector<TensorInfo>& Engine::overridable_inputs() const {
  return impl_->compiled.overridable_inputs;
}

const std::vector<TensorInfo>& Engine::outputs() const {
  return impl_->compiled.outputs;
}

const TensorInfo& Engine::input(size_t index) const {
  const size_t count = inputs().size() + overridable_inputs().size();
  if (index >= count) fail(ErrorCode::invalid_input, "there is no input {}; the model has {}", index, count);
  return index < inputs().size() ? inputs()[index] : overridable_inputs()[index - inputs().size()];
}

size_t Engine::input_index(std::string_view name) const {
  for (size_t i = 0; i < inputs().size() + overridable_inputs().size(); ++i) {
    if (input(i).name == name) return i;
  }
  // This throws, with the names that a run needs.
  return index_of(inputs(), name, "input", ErrorCode::invalid_input);
}

size_t Engine::output_index(std::string_view name) const {
  return index_of(outputs(), name, "output", ErrorCode::invalid_input);
}

const BuildOptions& Engine::options() const {
  return impl_->options;
}

const std::optional<PrecisionReport>& Engine::precision_report() const {
  return impl_->precision_report;
}

const std::string& Engine::backend() const {
  return Fallback::current(*impl_).backend;
}

const std::string& Engine::target() const {
  return Fallback::current(*impl_).target;
}

bool Engine::rebuilt() const {
  return impl_->rebuilt;
}

std::vector<FallbackEvent> Engine::fallback_events() const {
  return Fallback::events(*impl_);
}

Context Engine::context(const ContextOptions& options) const {
  return Context(*this, options);
}

Outputs Engine::run(const std::vector<Input>& inputs, const RunOptions& options) const {
  return impl_->pool->run(inputs, options);
}

std::future<Outputs> Engine::run_async(const std::vector<Input>& inputs, const RunOptions& options) const {
  auto [done, future] = promised_outputs();
  run_async(inputs, options, std::move(done));
  return std::move(future);
}

void Engine::run_async(const std::vector<Input>& inputs, const RunOptions& options, Completion done) const {
  impl_->pool->run_async(inputs, options, std::move(done), impl_);
}

void Engine::set_pool_size(size_t contexts) const {
  impl_->pool->set_size(contexts);
}

size_t Engine::pool_size() const {
  return impl_->pool->size();
}

RunQueue Engine::batched() const {
  return RunQueue(*this);
}

RunQueue Engine::batched(const QueueOptions& options) const {
  return RunQueue(*this, options);
}

void Engine::save(const std::string& path, bool overwrite) const {
  checking_memory([&] { write_file(path, engine_file(*impl_), overwrite); });
}

std::vector<std::byte> Engine::serialize() const {
  return checking_memory([&] { return engine_file(*impl_).to_vector(); });
}

std::string_view version() {
  return kVersion;
}

}  // namespace planish
