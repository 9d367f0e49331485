#include "formats/engine/checksum.hpp"

#include <xxhash.h>
// This swaps in functions that choose the widest vectors at run time; the plain ones stop at SSE2.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

#include "base/fail.hpp"

namespace planish {

Checksum::Checksum() : state_(XXH3_createState(), XXH3_freeState) {
  if (!state_) throw std::bad_alloc();
  XXH3_64bits_reset(state_.get());
}

Checksum& Checksum::add(std::string_view bytes) {
  XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
  return *this;
}

Checksum& Checksum::add(const Rope& rope) {
  rope.scan([&](std::string_view piece) { add(piece); });
  return *this;
}

uint64_t Checksum::value() const {
  return XXH3_64bits_digest(state_.get());
}

std::string Checksum::name() const {
  // Both widths share one state and one update.
  const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
  return text("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace planish
