#pragma once

#include <compare>
#include <cstdint>
#include <optional>

namespace hbmsim {

/// A length. Signed, so that a margin can be negative.
using Bytes = std::int64_t;

constexpr Bytes kKiB = 1024;
constexpr Bytes kMiB = kKiB * kKiB;
constexpr Bytes kGiB = kKiB * kMiB;

/// The largest size that an input may state. A sum of a few such sizes cannot overflow.
constexpr Bytes kMaxSize = Bytes{1} << 60;

/// A position in a pool, counted from the bottom of memory.
struct Address {
  Bytes offset = 0;

  friend constexpr auto operator<=>(Address, Address) = default;
  friend constexpr Address operator+(Address at, Bytes length) { return {at.offset + length}; }
  friend constexpr Address operator-(Address at, Bytes length) { return {at.offset - length}; }
  friend constexpr Bytes operator-(Address high, Address low) { return high.offset - low.offset; }
};

constexpr Bytes round_down(Bytes size, Bytes unit) {
  // Real granules are powers of two, and a division costs as much as placing a buffer.
  return (unit & (unit - 1)) == 0 ? size & -unit : size - size % unit;
}

constexpr Bytes round_up(Bytes size, Bytes unit) { return round_down(size + unit - 1, unit); }

/// The product of two sizes or counts, or nothing if it passes kMaxSize.
constexpr std::optional<Bytes> checked_product(Bytes left, Bytes right) {
  Bytes product = 0;
  if (__builtin_mul_overflow(left, right, &product) || product > kMaxSize) return std::nullopt;
  return product;
}

constexpr double ratio(Bytes part, Bytes whole) {
  return whole == 0 ? 0.0 : static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace hbmsim
