#include "base/fork.hpp"

#ifndef _WIN32
#include <pthread.h>
#endif

namespace planish {
namespace {

uint64_t forks = 0;
std::mutex mutex;

#ifndef _WIN32
[[maybe_unused]] const int kHandlers = pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); },
                                                      [] {
                                                        ++forks;
                                                        mutex.unlock();
                                                      });
#endif

}  // namespace

uint64_t fork_count() {
  return forks;
}

std::mutex& tables_mutex() {
  return mutex;
}

}  // namespace planish
