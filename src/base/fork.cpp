#include "base/fork.hpp"

#include "base/os/os.hpp"

namespace planish {
namespace {

uint64_t forks = 0;
std::mutex mutex;

[[maybe_unused]] const bool kIsRegistered = [] {
  os::on_fork([] { mutex.lock(); }, [] { mutex.unlock(); },
              [] {
                ++forks;
                mutex.unlock();
              });
  return true;
}();

}  // namespace

uint64_t fork_count() {
  return forks;
}

std::mutex& tables_mutex() {
  return mutex;
}

}  // namespace planish
