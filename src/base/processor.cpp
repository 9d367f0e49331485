#include "base/processor.hpp"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace planish {

bool has_extension(Extension extension) {
  switch (extension) {
#if defined(__x86_64__)
    case Extension::avx_vnni:
      return __builtin_cpu_supports("avxvnni");
    case Extension::avx512_vnni:
      return __builtin_cpu_supports("avx512vnni");
    case Extension::bfloat16_dot:
      return __builtin_cpu_supports("avx512bf16");
#elif defined(__aarch64__) && defined(__linux__)
    case Extension::bfloat16_dot:
      return (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
    case Extension::neon_dot:
      return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
    default:
      return false;
  }
}

}  // namespace planish
