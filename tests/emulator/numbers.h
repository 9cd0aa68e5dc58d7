#pragma once

// The narrow floating-point formats, bit for bit as a GPU converts them.

#include <bit>
#include <cmath>
#include <cstdint>

namespace elman::emulator {

inline constexpr std::uint32_t kSignBit = 0x80000000U, kInfinityBits = 0x7f800000U, kHalfNan = 0x7fffU;
inline constexpr std::uint32_t kTf32Bits = 0xffffe000U;

/// Each reads the low 16 bits.
inline float from_bf16(std::uint32_t bits) { return std::bit_cast<float>(bits << 16); }
inline float from_f16(std::uint32_t bits) {
  const std::uint32_t magnitude = (bits & 0x7fffU) << 13;
  // Scaling moves the exponent's bias, and makes subnormals normal.
  const auto scaled = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) * 0x1p112F);
  return std::bit_cast<float>(scaled | (magnitude >= 0x7c00U << 13 ? kInfinityBits : 0) | (bits << 16 & kSignBit));
}

/// Drops `dropped` low bits, to nearest even.
inline std::uint32_t round_off(std::uint32_t bits, int dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1U)) >> dropped;
}

inline std::uint32_t to_bf16(float value) {
  return std::isnan(value) ? kHalfNan : round_off(std::bit_cast<std::uint32_t>(value), 16);
}

inline std::uint32_t to_f16(float value) {
  if (std::isnan(value)) return kHalfNan;
  const std::uint32_t sign = (std::bit_cast<std::uint32_t>(value) & kSignBit) >> 16;
  const float magnitude = std::abs(value);
  if (magnitude >= 65520) return sign | 0x7c00U;
  // The last place of one half is the last place of an f16 subnormal, so the addition does the rounding.
  if (magnitude < 0x1p-14F) return sign | (std::bit_cast<std::uint32_t>(magnitude + 0.5F) & 0x7ffU);
  return sign | round_off(std::bit_cast<std::uint32_t>(magnitude) - (112U << 23), 13);
}

/// To nearest, ties away from zero.
inline float to_tf32(float value) {
  if (std::isnan(value)) return std::bit_cast<float>(~kSignBit & kTf32Bits);
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000U) & kTf32Bits);
}

}  // namespace elman::emulator
