#pragma once

namespace planish {

/// Seconds since some fixed time, right to a few milliseconds. It is several times quicker to read than
/// `std::chrono::steady_clock`.
double coarse_seconds();

}  // namespace planish
