// Programs have been compiled with these numbers, so none may ever change.
#include <cstddef>

#include "planish/planish.h"

#if SIZE_MAX == UINT64_MAX
static_assert(sizeof(PlanishBytes) == 16);
static_assert(sizeof(PlanishTensor) == 152 && offsetof(PlanishTensor, shape) == 16);
static_assert(sizeof(PlanishNamedInt) == 16 && sizeof(PlanishNamedText) == 16);
static_assert(sizeof(PlanishNamedShape) == 144);
static_assert(sizeof(PlanishExecutor) == 24 && sizeof(PlanishAllocator) == 24);
static_assert(sizeof(PlanishNoise) == 40);
static_assert(sizeof(PlanishValue) == 328 && offsetof(PlanishValue, item_count) == 320);

// These may gain fields after the one that is named.
static_assert(offsetof(PlanishSource, data_folder) == 32);
static_assert(offsetof(PlanishBuildOptions, user) == 144);
static_assert(offsetof(PlanishLoadOptions, user) == 24);
static_assert(offsetof(PlanishContextOptions, kv_cache_type) == 64);
static_assert(offsetof(PlanishGeneratorOptions, context_length) == 32);
static_assert(offsetof(PlanishGenerateOptions, stop_count) == 64);
static_assert(offsetof(PlanishRunOptions, timeout) == 8);
static_assert(offsetof(PlanishInfererOptions, flags) == 80);
static_assert(offsetof(PlanishSchedulerOptions, least_rows) == 24);
static_assert(offsetof(PlanishDiagnostic, path_count) == 56);
static_assert(offsetof(PlanishTensorInfo, symbols) == 32);
static_assert(offsetof(PlanishSignature, output_count) == 24);
static_assert(offsetof(PlanishModelInfo, metadata_count) == 48);
static_assert(offsetof(PlanishEngineInfo, was_rebuilt) == 24);
static_assert(offsetof(PlanishResults, error) == 40);
static_assert(offsetof(PlanishFallbackEvent, cause) == 16);
static_assert(offsetof(PlanishFallbacks, event_count) == 16);
#endif
