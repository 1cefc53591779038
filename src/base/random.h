#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace hbmsim {

/// Spreads every bit of `value` over the whole result (the SplitMix64 finaliser).
constexpr std::uint64_t mix(std::uint64_t value) {
  value = (value ^ (value >> 30U)) * 0xBF58476D1CE4E5B9U;
  value = (value ^ (value >> 27U)) * 0x94D049BB133111EBU;
  return value ^ (value >> 31U);
}

/// Seeded random numbers. The standard distributions differ between libraries, and a seed has to
/// give the same result everywhere.
class Random {
 public:
  explicit Random(std::uint64_t seed, std::uint64_t stream = 0) : state_(mix(mix(seed) + stream)) {}

  std::uint64_t next() { return mix(state_ += 0x9E3779B97F4A7C15U); }

  /// From 0 up to, but not including, `bound`.
  std::size_t below(std::size_t bound) { return next() % bound; }

  /// Above 0, and at most 1.
  double fraction() { return static_cast<double>((next() >> 11U) + 1) * 0x1p-53; }

  template <typename Iterator>
  void shuffle(Iterator first, Iterator last) {
    for (auto left = last - first; left > 1; --left) {
      const auto pick = static_cast<decltype(left)>(below(static_cast<std::size_t>(left)));
      std::swap(first[left - 1], first[pick]);
    }
  }

 private:
  std::uint64_t state_;
};

}  // namespace hbmsim
