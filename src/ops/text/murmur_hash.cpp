// MurmurHash3, the hash of scikit-learn's FeatureHasher, in its 32-bit form.
#include <bit>

#include "base/dtype.hpp"
#include "ops/families.hpp"

namespace planish {
namespace {

uint32_t murmur_hash(std::string_view bytes, uint32_t seed) {
  // Up to four bytes, lowest first.
  const auto scrambled = [](std::string_view part) {
    uint32_t word = 0;
    for (size_t i = 0; i < part.size(); ++i) word |= uint32_t{static_cast<uint8_t>(part[i])} << 8 * i;
    return std::rotl(word * 0xcc9e2d51U, 15) * 0x1b873593U;
  };
  uint32_t hash = seed;
  std::string_view rest = bytes;
  for (; rest.size() >= 4; rest.remove_prefix(4))
    hash = std::rotl(hash ^ scrambled(rest.substr(0, 4)), 13) * 5 + 0xe6546b64U;
  hash ^= scrambled(rest) ^ static_cast<uint32_t>(bytes.size());
  hash = (hash ^ hash >> 16) * 0x85ebca6bU;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35U;
  return hash ^ hash >> 16;
}

void infer_murmur_hash(InferContext& ctx) {
  const DType dtype = ctx.dtype(0);
  require(dtype == DType::string || bit_width(dtype) == 32 || bit_width(dtype) == 64,
          "can only hash strings and numbers of 32 or 64 bits, not {}", dtype);
  ctx.set_dtype(0, ctx.attrs().get_bool("positive", true) ? DType::uint32 : DType::int32);
  ctx.set_shape(0, ctx.shape(0));
}

void run_murmur_hash(KernelContext& ctx) {
  const Tensor& x = ctx.input(0);
  const auto seed = static_cast<uint32_t>(ctx.attrs().get_int("seed", 0));
  auto* const hashes = static_cast<uint32_t*>(ctx.output(0).raw());
  const auto hash_each = [&, count = x.size()](auto bytes_at) {
    for (int64_t i = 0; i < count; ++i) hashes[i] = murmur_hash(bytes_at(i), seed);
  };
  if (x.dtype() == DType::string)
    return hash_each([&](int64_t i) { return std::string_view(x.data<std::string>()[i]); });
  const auto* const numbers = static_cast<const char*>(x.raw());
  hash_each(
      [=, size = element_size(x.dtype())](int64_t i) { return std::string_view(numbers + i * size, size); });
}

}  // namespace

OpList hash_operators() {
  return {{.domain = kMicrosoftDomain,
           .name = "MurmurHash3",
           .attributes = "positive seed",
           .infer = infer_murmur_hash,
           .run = run_murmur_hash}};
}

}  // namespace planish
