#include "c/descriptions.hpp"

#include <algorithm>

#include "c/arguments.hpp"

namespace planish::c {
namespace {

static_assert(PLANISH_KIND_MAP_SEQUENCE == static_cast<int>(TensorInfo::Kind::map_sequence));
static_assert(PLANISH_DEVICE_CUDA == static_cast<int>(Device::cuda));

class ModelDescription : public PlanishModelInfo {
 public:
  explicit ModelDescription(ModelInfo info)
      : PlanishModelInfo{},
        info_(std::move(info)),
        signature_(info_.inputs, info_.outputs, info_.overridable_inputs) {
    for (const auto& [domain, number] : info_.opsets) opsets_.push_back({domain.c_str(), number});
    for (const auto& [key, value] : info_.metadata) metadata_.push_back({key.c_str(), value.c_str()});
    signature = &signature_;
    format = to_string(info_.format).data();
    ir_version = info_.ir_version;
    opsets = opsets_.data();
    opset_count = opsets_.size();
    metadata = metadata_.data();
    metadata_count = metadata_.size();
  }

 private:
  ModelInfo info_;
  Signature signature_;
  std::vector<PlanishNamedInt> opsets_;
  std::vector<PlanishNamedText> metadata_;
};

class FallbackDescription : public PlanishFallbacks {
 public:
  explicit FallbackDescription(const Engine& engine)
      : PlanishFallbacks{}, backend_(engine.backend()), events_(engine.fallback_events()) {
    for (const FallbackEvent& event : events_) {
      described_.push_back({event.backend.c_str(), static_cast<int32_t>(event.code), event.cause.c_str()});
    }
    for (const PlanishFallbackEvent& event : described_) pointers_.push_back(&event);
    backend = backend_.c_str();
    events = pointers_.data();
    event_count = pointers_.size();
  }

 private:
  std::string backend_;
  std::vector<FallbackEvent> events_;
  std::vector<PlanishFallbackEvent> described_;
  std::vector<const PlanishFallbackEvent*> pointers_;
};

}  // namespace

PlanishTensor describe(const TensorView& view) {
  PlanishTensor tensor{.dtype = static_cast<int32_t>(view.dtype()),
                       .device = static_cast<int32_t>(view.device()),
                       .rank = view.rank(),
                       .data = view.raw()};
  std::ranges::copy(view.shape(), tensor.shape);
  return tensor;
}

PlanishTensor describe(const Tensor& tensor, std::vector<PlanishBytes>& strings) {
  PlanishTensor described = describe(tensor.view());
  if (described.dtype != PLANISH_STRING) return described;
  strings.clear();
  for (const std::string& each : tensor.values<std::string>()) strings.push_back({each.data(), each.size()});
  described.data = strings.data();
  return described;
}

const Engine& engine_of(const PlanishEngine* handle) {
  return required(handle, "the engine").engine;
}

Signature::Signature(const std::vector<TensorInfo>& input_infos, const std::vector<TensorInfo>& output_infos,
                     const std::vector<TensorInfo>& overridable_infos)
    : PlanishSignature{.input_count = input_infos.size(),
                       .output_count = output_infos.size(),
                       .overridable_input_count = overridable_infos.size()} {
  entries_.reserve(input_count + output_count + overridable_input_count);
  for (const auto* infos : {&input_infos, &output_infos, &overridable_infos}) {
    for (const TensorInfo& info : *infos) add(info);
  }
  inputs = pointers_.data();
  outputs = inputs + input_count;
  overridable_inputs = outputs + output_count;
}

void Signature::add(const TensorInfo& info) {
  entries_.push_back({info});
  Entry& entry = entries_.back();
  if (info.shape) {
    for (const Dimension& dim : *entry.info.shape) {
      entry.shape.push_back(dim.size);
      entry.symbols.push_back(dim.symbol.c_str());
    }
  }
  entry.described = {.name = entry.info.name.c_str(),
                     .kind = static_cast<int32_t>(info.kind),
                     .dtype = static_cast<int32_t>(info.dtype),
                     .is_optional = info.optional,
                     .rank = info.shape ? static_cast<int32_t>(info.shape->size()) : -1,
                     .shape = entry.shape.data(),
                     .symbols = entry.symbols.data()};
  pointers_.push_back(&entry.described);
}

}  // namespace planish::c

using namespace planish;
using namespace planish::c;

PlanishEngine::PlanishEngine(Engine built)
    : engine(std::move(built)),
      signature(engine.inputs(), engine.outputs(), engine.overridable_inputs()),
      info{&signature, engine.backend().c_str(), engine.target().c_str(), engine.rebuilt()} {}

const PlanishEngineInfo* planish_engine_info(const PlanishEngine* engine) {
  return engine == nullptr ? nullptr : &engine->info;
}

PlanishError* planish_engine_fallbacks(const PlanishEngine* engine, const PlanishFallbacks** fallbacks) {
  return create(fallbacks, [&] { return new FallbackDescription(engine_of(engine)); });
}

void planish_fallbacks_free(const PlanishFallbacks* fallbacks) {
  delete static_cast<const FallbackDescription*>(fallbacks);
}

PlanishError* planish_inspect(const PlanishSource* source, const PlanishModelInfo** info) {
  return create(info, [&] { return new ModelDescription(inspect(to_source(source))); });
}

void planish_model_info_free(const PlanishModelInfo* info) {
  delete static_cast<const ModelDescription*>(info);
}
