#pragma once

#include <cstdint>

namespace planish {

/// Instructions that only some processors of an instruction set have.
enum class Extension : uint8_t { avx_vnni, avx512_vnni, neon_dot, bfloat16_dot };

bool has_extension(Extension extension);

}  // namespace planish
