#include "base/clock.hpp"

#include <ctime>

namespace planish {

double coarse_seconds() {
  timespec time{};
#ifdef __linux__
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
#else
  clock_gettime(CLOCK_MONOTONIC, &time);
#endif
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

}  // namespace planish
