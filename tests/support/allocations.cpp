#include "support/allocations.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <new>

#include "planish/error.hpp"

namespace {

std::atomic<size_t> count = 0;
std::atomic<size_t> doomed = SIZE_MAX;

}  // namespace

size_t planish::testing::allocation_count() {
  return count;
}

void planish::testing::fail_each_allocation(FunctionRef<void()> job, FunctionRef<void(bool)> check,
                                            size_t stride) {
  // Tables that are made once are not counted.
  job();
  size_t failures = 0;
  for (size_t turn = 0;; turn += stride) {
    const size_t at = doomed = count + turn;
    bool succeeded = false;
    try {
      job();
      succeeded = true;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::out_of_memory) << "allocation " << turn << ": " << error.what();
    } catch (const std::exception& error) {
      ADD_FAILURE() << "allocation " << turn << ": " << error.what() << " is not a planish::Error";
    }
    const bool is_past_the_last = count <= at;
    doomed = SIZE_MAX;
    check(succeeded);
    if (is_past_the_last || ::testing::Test::HasFailure()) break;
    failures += succeeded ? 0 : 1;
  }
  EXPECT_GT(failures, 0U);
}

// The forms for arrays call these.
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  if (count++ == doomed) return nullptr;
  return std::malloc(bytes == 0 ? 1 : bytes);
}

void* operator new(size_t bytes) {
  void* const memory = operator new(bytes, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept {
  std::free(memory);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}
