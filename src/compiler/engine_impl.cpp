#include "compiler/engine_impl.hpp"

namespace planish {

Engine::Impl::Impl(Compiled compiled_graph, BuildOptions build_options, const Backend* runs_on)
    : compiled(std::move(compiled_graph)),
      options(std::move(build_options)),
      plan(std::make_shared<const Plan>(compiled.graph, runs_on)),
      target(runs_on != nullptr ? runs_on->native_target() : kReferenceTarget) {
  if (runs_on != nullptr) backend = runs_on->name();
  options.cache.clear();
  options.progress = nullptr;
}

Engine::Impl::Impl(Compiled interface, BuildOptions build_options, const Backend& runs_on,
                   std::shared_ptr<const ExternalModel> model)
    : compiled(std::move(interface)),
      options(std::move(build_options)),
      plan(model->plan(0)),
      backend(runs_on.name()),
      target(model->target()),
      external(std::move(model)) {
  compiled.graph = {plan, &plan->graph()};
  options.cache.clear();
  options.progress = nullptr;
}

}  // namespace planish
