// The tile of Winograd's method for stride 2: see winograd_strided.cpp.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace planish::cpu {

struct StridedTile {
  /// In pixels.
  static constexpr int64_t kSide = 5;
  static constexpr int64_t kProducts = kSide * kSide;
  static constexpr int64_t kMiddle = 2;

  /// Which of the two outputs along an axis a product goes to.
  enum class Share : uint8_t { first, second, both };

  struct Term {
    int64_t pixel;
    /// Whether the middle pixel is subtracted from it.
    bool is_difference;
    /// What its weight takes of each tap.
    std::array<float, 3> taps;
  };

  static constexpr std::array<Term, kSide> kTerms{{{0, true, {1, 0, 0}},
                                                   {1, false, {0, 1, 0}},
                                                   {3, false, {0, 1, 0}},
                                                   {4, true, {0, 0, 1}},
                                                   {kMiddle, false, {1, 0, 1}}}};

  static constexpr std::span<const Term> terms_of(Share share) {
    return std::span(kTerms).subspan(2 * static_cast<size_t>(share), share == Share::both ? 1 : 2);
  }
  static constexpr int64_t term_count(Share down, Share across) {
    return std::ssize(terms_of(down)) * std::ssize(terms_of(across));
  }
  /// The weights of each pair of shares are one packed matrix. The deepest come first, so that each starts at
  /// a multiple of its own depth.
  static constexpr int64_t first_product(Share down, Share across) {
    constexpr std::array<std::array<int64_t, 3>, 3> kFirst{{{0, 4, 16}, {8, 12, 18}, {20, 22, 24}}};
    return kFirst[static_cast<size_t>(down)][static_cast<size_t>(across)];
  }
};

/// One term of some tiles.
struct StridedTerms {
  /// For each tile, its pixels row by row.
  const float* const* pixels;
  int64_t tiles;
  int64_t channels;
  float* out;
  int64_t out_stride;
};

}  // namespace planish::cpu
