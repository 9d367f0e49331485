// Saved games replay through this generator, so it is spelled out here and must not change.
#include "agents/noise.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "planish/npy.hpp"

namespace planish::agents {
namespace {

/// One step of SplitMix64 from `key`, `index` steps along.
uint64_t derive(uint64_t key, uint64_t index) {
  uint64_t bits = key + (index + 1) * 0x9e3779b97f4a7c15;
  for (const auto& [shift, factor] : {std::pair{30, 0xbf58476d1ce4e5b9}, {27, 0x94d049bb133111eb}}) {
    bits = (bits ^ (bits >> shift)) * factor;
  }
  return bits ^ (bits >> 31);
}

/// The Box-Muller transform, on 24 bits for the angle and 32 for the radius, whose tail then reaches 6.7.
void fill_normal(uint64_t key, std::span<float> row) {
  for (size_t i = 0; i < row.size(); i += 2) {
    const uint64_t bits = derive(key, i);
    const float radius = std::sqrt(-2 * std::log(static_cast<float>((bits >> 32) + 1) * 0x1p-32F));
    const float angle = static_cast<float>(bits & 0xFFFFFF) * (0x1p-23F * std::numbers::pi_v<float>);
    row[i] = radius * std::cos(angle);
    if (i + 1 < row.size()) row[i + 1] = radius * std::sin(angle);
  }
}

void check_fits(const Tensor& drawn, const Tensor& converted) {
  const Tensor kept = astype(converted, DType::float32);
  const std::span<const float> values = drawn.values<float>();
  const auto is_rounded = [](float before, float after) {
    return !std::isfinite(before) || std::isfinite(after);
  };
  const auto lost = std::ranges::mismatch(values, kept.values<float>(), is_rounded).in1;
  if (lost != values.end())
    refuse(ErrorCode::invalid_input, "the noise {} does not fit in {}", *lost, to_string(converted.dtype()));
}

}  // namespace

NoiseSource::NoiseSource(const RowInfo& input, Noise noise)
    : noise_(std::move(noise)), dtype_(input.dtype), size_(element_count(input.shape)), key_(noise_.seed) {
  if (to_string(dtype_).find("float") == std::string_view::npos) {
    refuse(ErrorCode::invalid_option, "input \"{}\" is {}, which cannot hold noise", input.name,
           type_of(input));
  }
  if (noise_.constant && noise_.generator) {
    refuse(ErrorCode::invalid_option, "give a constant or a generator for \"{}\", not both", input.name);
  }
  for (const char letter : input.name) key_ = derive(key_, static_cast<unsigned char>(letter));
}

void NoiseSource::fill(AgentId agent, uint64_t step, std::byte* row) const {
  if (dtype_ == DType::float32)
    return draw(agent, step, {reinterpret_cast<float*>(row), static_cast<size_t>(size_)});
  Tensor floats(DType::float32, {size_});
  draw(agent, step, floats.values<float>());
  const Tensor converted = astype(floats, dtype_);
  if (noise_.constant || noise_.generator) check_fits(floats, converted);
  if (size_ > 0) std::memcpy(row, converted.raw(), converted.byte_size());
}

void NoiseSource::draw(AgentId agent, uint64_t step, std::span<float> row) const {
  if (!noise_.constant && !noise_.generator) return fill_normal(derive(derive(key_, agent), step), row);
  // Cleared first, so that values which a custom generator leaves unwritten are not another agent's.
  std::ranges::fill(row, noise_.constant.value_or(0));
  if (noise_.generator) noise_.generator(agent, step, row);
}

}  // namespace planish::agents
