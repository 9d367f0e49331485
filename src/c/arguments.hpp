// From what a C caller passes to what the C++ interface takes. Each checks all that it can.
#pragma once

#include <map>
#include <span>

#include "c/errors.hpp"
#include "planish/engine.hpp"
#include "planish/source.hpp"

namespace planish::c {

template <class T>
std::span<T> array_of(T* first, size_t count, const char* what) {
  if (count > 0 && first == nullptr) refuse_null(what);
  return {first, count};
}

/// Copies the fields that both sides know. A newer caller's other fields must be at their default, zero.
void copy_struct(const void* given, void* ours, size_t our_size, const char* what);

/// For structs that start with their size. Null gives all zeros.
template <class Struct>
Struct read_struct(const Struct* given, const char* what) {
  Struct ours{};
  if (given != nullptr) copy_struct(given, &ours, sizeof ours, what);
  return ours;
}

void check_flags(uint64_t flags, uint64_t known);

std::string to_text(const char* given, const char* what);
std::vector<std::string> to_texts(const char* const* first, size_t count, const char* what);
std::map<std::string, std::string> to_state_pairs(const PlanishNamedText* first, size_t count);
Shape to_shape(const PlanishNamedShape& given);
Source to_source(const PlanishSource* given);

ProgressCallback to_callback(PlanishProgress listener, void* user);
BuildOptions to_build_options(const PlanishBuildOptions* from);

Device to_device(int32_t given);
/// Of numbers.
TensorView to_view(const PlanishTensor& given);
/// Numbers are borrowed, and strings copied.
Input to_input(std::string name, const PlanishTensor& given);

/// The host's job system and memory, for as long as something may call them.
class Host final : private Executor, private Allocator {
 public:
  Host(const PlanishExecutor* executor, const PlanishAllocator* allocator);
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;

  /// Null where none was given.
  Executor* executor() { return executor_.parallel_for != nullptr ? this : nullptr; }
  Allocator* allocator() { return allocator_.allocate != nullptr ? this : nullptr; }

 private:
  size_t concurrency() const override;
  void parallel_for(size_t count, Task task, void* argument) override;
  void* allocate(size_t bytes, size_t alignment) override;
  void deallocate(void* memory, size_t bytes) override;

  PlanishExecutor executor_{};
  PlanishAllocator allocator_{};
};

/// Options, and the host that they point to.
struct HostedOptions {
  std::shared_ptr<Host> host;
  ContextOptions options;
};

HostedOptions to_context_options(const PlanishContextOptions* given);

}  // namespace planish::c
