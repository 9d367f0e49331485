// What a C caller is told of tensors, models and engines.
#pragma once

#include "planish/engine.hpp"
#include "planish/planish.h"

namespace planish::c {

/// Of numbers.
PlanishTensor describe(const TensorView& view);
/// Of any type. The result points into `strings` if that is what the tensor holds.
PlanishTensor describe(const Tensor& tensor, std::vector<PlanishBytes>& strings);

/// Refuses null.
const Engine& engine_of(const PlanishEngine* handle);

/// A signature and all that it points to.
class Signature : public PlanishSignature {
 public:
  Signature(const std::vector<TensorInfo>& input_infos, const std::vector<TensorInfo>& output_infos,
            const std::vector<TensorInfo>& overridable_infos = {});
  Signature(const Signature&) = delete;
  Signature& operator=(const Signature&) = delete;

 private:
  struct Entry {
    TensorInfo info;
    std::vector<int64_t> shape{};
    std::vector<const char*> symbols{};
    PlanishTensorInfo described{};
  };

  void add(const TensorInfo& info);

  /// Inputs, outputs and overridable inputs. Room is reserved for all, so that none moves.
  std::vector<Entry> entries_;
  std::vector<const PlanishTensorInfo*> pointers_;
};

}  // namespace planish::c

struct PlanishEngine {
  explicit PlanishEngine(planish::Engine built);

  planish::Engine engine;
  planish::c::Signature signature;
  PlanishEngineInfo info;
};
