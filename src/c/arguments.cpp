#include "c/arguments.hpp"

#include <algorithm>
#include <cstring>

#include "base/fail.hpp"

namespace planish::c {
namespace {

static_assert(PLANISH_MAX_RANK == kMaxRank);

// Keeps a size that was never set from sending the search for unknown fields far past the struct.
constexpr size_t kLargestStruct = 4096;

std::span<const int64_t> axes(const int64_t* shape, size_t rank) {
  if (rank > kMaxRank) fail(ErrorCode::limit_exceeded, "rank {} is above the limit of {}", rank, kMaxRank);
  return {shape, rank};
}

Tensor copy_strings(const PlanishTensor& given) {
  const std::span<const int64_t> shape = axes(given.shape, given.rank);
  const auto strings =
      array_of(static_cast<const PlanishBytes*>(given.data), element_count(shape), "a tensor of strings");
  Tensor copy(DType::string, Shape(shape.begin(), shape.end()));
  std::ranges::transform(strings, copy.data<std::string>(), [](const PlanishBytes& string) {
    const std::span<const char> bytes = array_of(string.data, string.size, "a string");
    return std::string(bytes.begin(), bytes.end());
  });
  return copy;
}

}  // namespace

void copy_struct(const void* given, void* ours, size_t our_size, const char* what) {
  const size_t size = *static_cast<const size_t*>(given);
  if (size < sizeof size || size > kLargestStruct || size % sizeof size != 0) {
    fail(ErrorCode::invalid_option, "the struct_size of {} is {}; set it to the struct's sizeof", what, size);
  }
  const std::string_view bytes(static_cast<const char*>(given), size);
  if (bytes.find_first_not_of('\0', our_size) != std::string_view::npos) {
    fail(ErrorCode::invalid_option, "{} sets a field that this release of Planish lacks", what);
  }
  std::memcpy(ours, given, std::min(size, our_size));
}

void check_flags(uint64_t flags, uint64_t known) {
  if ((flags & ~known) == 0) return;
  fail(ErrorCode::invalid_option, "this release of Planish lacks the flags {:#x}", flags & ~known);
}

std::string to_text(const char* given, const char* what) {
  return &required(given, what);
}

std::vector<std::string> to_texts(const char* const* first, size_t count, const char* what) {
  std::vector<std::string> texts;
  for (const char* each : array_of(first, count, what)) texts.push_back(to_text(each, what));
  return texts;
}

std::map<std::string, std::string> to_state_pairs(const PlanishNamedText* first, size_t count) {
  std::map<std::string, std::string> pairs;
  for (const auto& [input, output] : array_of(first, count, "state")) {
    pairs[to_text(input, "a state's input")] = to_text(output, "a state's output");
  }
  return pairs;
}

Shape to_shape(const PlanishNamedShape& given) {
  const std::span<const int64_t> shape = axes(given.shape, given.rank);
  return {shape.begin(), shape.end()};
}

Source to_source(const PlanishSource* given) {
  const PlanishSource source = read_struct(&required(given, "the source"), "PlanishSource");
  const auto* const bytes = static_cast<const std::byte*>(source.bytes);
  const Source result = source.path != nullptr
                            ? Source(source.path)
                            : Source(array_of(bytes, source.byte_count, "the source's bytes"));
  return source.data_folder != nullptr ? result.with_data_folder(source.data_folder) : result;
}

Device to_device(int32_t given) {
  if (given != PLANISH_DEVICE_CPU && given != PLANISH_DEVICE_CUDA) {
    fail(ErrorCode::invalid_input, "there is no device {}", given);
  }
  return static_cast<Device>(given);
}

TensorView to_view(const PlanishTensor& given) {
  const auto dtype = static_cast<DType>(given.dtype);
  if (static_cast<int32_t>(dtype) != given.dtype || element_size(dtype) == 0 || dtype == DType::string) {
    fail(ErrorCode::invalid_input, "{} is not a numeric element type", given.dtype);
  }
  return {given.data, dtype, axes(given.shape, given.rank), to_device(given.device)};
}

Input to_input(std::string name, const PlanishTensor& given) {
  if (given.dtype == PLANISH_STRING) return {std::move(name), Value(copy_strings(given))};
  return {std::move(name), to_view(given)};
}

Host::Host(const PlanishExecutor* executor, const PlanishAllocator* allocator) {
  if (executor != nullptr) {
    executor_ = *executor;
    required(executor_.parallel_for, "the executor's parallel_for");
  }
  if (allocator != nullptr) {
    allocator_ = *allocator;
    required(allocator_.allocate, "the allocator's allocate");
    required(allocator_.deallocate, "the allocator's deallocate");
  }
}

size_t Host::concurrency() const {
  return executor_.concurrency;
}

void Host::parallel_for(size_t count, Task task, void* argument) {
  executor_.parallel_for(executor_.user, count, task, argument);
}

void* Host::allocate(size_t bytes, size_t alignment) {
  return allocator_.allocate(allocator_.user, bytes, alignment);
}

void Host::deallocate(void* memory, size_t bytes) {
  allocator_.deallocate(allocator_.user, memory, bytes);
}

ProgressCallback to_callback(PlanishProgress listener, void* user) {
  if (listener == nullptr) return nullptr;
  return [listener, user](const Progress& progress) {
    if (listener(user, std::string(progress.stage).c_str(), progress.fraction) == 0) return;
    fail(ErrorCode::cancelled, "the work was stopped by its progress callback");
  };
}

BuildOptions to_build_options(const PlanishBuildOptions* from) {
  const PlanishBuildOptions given = read_struct(from, "PlanishBuildOptions");
  check_flags(given.flags, PLANISH_BUILD_NO_OPTIMIZE | PLANISH_BUILD_TUNE);
  BuildOptions options{.optimize = (given.flags & PLANISH_BUILD_NO_OPTIMIZE) == 0,
                       .disable = to_texts(given.disable, given.disable_count, "disable"),
                       .targets = to_texts(given.targets, given.target_count, "targets"),
                       .progress = to_callback(given.progress, given.user),
                       .keep_fp32 = to_texts(given.keep_fp32, given.keep_fp32_count, "keep_fp32"),
                       .tune = (given.flags & PLANISH_BUILD_TUNE) != 0};
  for (const auto& [name, size] : array_of(given.dims, given.dim_count, "dims")) {
    options.dims[to_text(name, "a dimension's name")] = size;
  }
  for (const PlanishNamedShape& shape : array_of(given.shapes, given.shape_count, "shapes")) {
    options.shapes[to_text(shape.name, "a shape's name")].push_back(to_shape(shape));
  }
  if (given.precision != nullptr) options.precision = given.precision;
  if (given.backend_count > 0) options.backend = to_texts(given.backends, given.backend_count, "backends");
  if (given.workspace > 0) options.workspace = given.workspace;
  if (given.cache != nullptr) options.cache = given.cache;
  return options;
}

HostedOptions to_context_options(const PlanishContextOptions* given) {
  const PlanishContextOptions options = read_struct(given, "PlanishContextOptions");
  if (static_cast<int64_t>(static_cast<DType>(options.kv_cache_type)) != options.kv_cache_type)
    fail(ErrorCode::invalid_option, "{} is not an element type", options.kv_cache_type);
  const auto host = std::make_shared<Host>(options.executor, options.allocator);
  return {host,
          {.threads = options.threads,
           .state = to_state_pairs(options.state, options.state_count),
           .seed = options.seed != nullptr ? std::optional(*options.seed) : std::nullopt,
           .executor = host->executor(),
           .allocator = host->allocator(),
           .stream = options.stream,
           .kv_cache_type =
               options.kv_cache_type != 0 ? static_cast<DType>(options.kv_cache_type) : DType::float32}};
}

}  // namespace planish::c
