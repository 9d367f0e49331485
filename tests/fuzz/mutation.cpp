#include "mutation.hpp"

#include <limits>

#include "ops/support/mix.hpp"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

namespace planish::fuzz {

size_t Chance::below(size_t count) {
  return mix(++state_) % count;
}

int64_t Chance::edge_integer() {
  if (one_in(3)) return pick<int64_t>({-1, -2, -9, INT64_MIN, INT64_MIN + 1, INT64_MAX, INT64_MAX - 1});
  const int64_t edge = (int64_t{1} << pick({5, 8, 16, 24, 31, 32, 40, 47, 62})) - pick({0, 1});
  return one_in(4) ? -edge : edge;
}

double Chance::edge_real() {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double size = pick({0.0, 1e-30, 0.3, 1.0, 2.5, 3e9, 1e19, 3e38, kInfinity, kInfinity - kInfinity});
  return one_in(3) ? -size : size;
}

int64_t Chance::instead_of(int64_t value) {
  if (one_in(3)) return edge_integer();
  if (one_in(3)) return static_cast<int64_t>(static_cast<uint64_t>(value) + pick({-1, 1}));
  return static_cast<int64_t>(one_in(2) ? below(4) : below(30));
}

std::string mutated_bytes(std::string bytes) {
  const size_t size = bytes.size();
  bytes.resize(size + 32);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

size_t hand_over(std::string_view mutant, uint8_t* data, size_t room) {
  return mutant.copy(reinterpret_cast<char*>(data), room);
}

}  // namespace planish::fuzz
