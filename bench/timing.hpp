#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace planish::bench {

using Clock = std::chrono::steady_clock;

template <class Work>
double seconds_each(int repeats, const Work& work) {
  const Clock::time_point start = Clock::now();
  for (int i = 0; i < repeats; ++i) work();
  return std::chrono::duration<double>(Clock::now() - start).count() / repeats;
}

inline double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace planish::bench
