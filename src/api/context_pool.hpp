#pragma once

#include <atomic>

#include "planish/engine.hpp"

namespace planish {

/// The contexts behind `Engine::run`: made when all are busy, up to about one for each core.
class ContextPool {
 public:
  ContextPool() = default;
  ContextPool(const ContextPool&) = delete;
  ContextPool& operator=(const ContextPool&) = delete;
  ~ContextPool();

  Outputs run(const Engine::Impl& engine, const std::vector<Input>& inputs, const RunOptions& options);

 private:
  class Shelf;

  Shelf& shelf();

  std::atomic<Shelf*> shelf_ = nullptr;
};

}  // namespace planish
