#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <vector>

#include "alloc/span_list.h"

namespace hbmsim {

/// Size classes, 64 for each power of two, and a two-level bitmap of those that are in use.
class SizeClasses {
 public:
  static constexpr unsigned kNone = UINT32_MAX;
  static constexpr unsigned kPerLevel = 64;

  /// Sizes under 128 have a class each.
  static unsigned of(Bytes size) {
    const auto bits = static_cast<std::uint64_t>(size);
    const auto shift = static_cast<unsigned>(std::bit_width(bits | kPerLevel)) - 7;
    return shift * kPerLevel + static_cast<unsigned>(bits >> shift);
  }

  bool in_use(unsigned size_class) const {
    return (classes_[size_class / kPerLevel] & bit(size_class % kPerLevel)) != 0;
  }

  void set(unsigned size_class) {
    classes_[size_class / kPerLevel] |= bit(size_class % kPerLevel);
    levels_ |= bit(size_class / kPerLevel);
  }

  void clear_if(bool empty, unsigned size_class) {
    std::uint64_t& word = classes_[size_class / kPerLevel];
    word &= ~(static_cast<std::uint64_t>(empty) << size_class % kPerLevel);
    levels_ &= ~(static_cast<std::uint64_t>(word == 0) << size_class / kPerLevel);
  }

  /// The first class in use at or above `size_class`, or kNone.
  unsigned first_from(unsigned size_class) const {
    unsigned level = size_class / kPerLevel;
    std::uint64_t word = classes_[level] & ~(bit(size_class % kPerLevel) - 1);
    if (word == 0) {
      const std::uint64_t higher = levels_ & ~(bit(level + 1) - 1);
      if (higher == 0) return kNone;
      level = static_cast<unsigned>(std::countr_zero(higher));
      word = classes_[level];
    }
    return level * kPerLevel + static_cast<unsigned>(std::countr_zero(word));
  }

  unsigned last() const {
    if (levels_ == 0) return kNone;
    const auto level = static_cast<unsigned>(std::bit_width(levels_)) - 1;
    return level * kPerLevel + static_cast<unsigned>(std::bit_width(classes_[level])) - 1;
  }

 private:
  static std::uint64_t bit(unsigned index) { return std::uint64_t{1} << index; }

  std::uint64_t levels_ = 0;
  std::array<std::uint64_t, 64> classes_{};
};

/// Holes in order of preference for best fit: the smallest first, and among equals the highest.
class SizeIndex {
 public:
  SizeIndex() = default;
  SizeIndex(const SizeIndex&) = delete;
  /// Takes time for each hole, not for each class, and keeps its memory.
  SizeIndex& operator=(const SizeIndex& other);

  void add(const Span& hole, SpanIndex index);
  void remove(const Span& hole, SpanIndex index);

  /// The best hole of at least `size`, or kNoSpan.
  SpanIndex best_fit(Bytes size) const;

  Bytes largest() const;

 private:
  struct Entry {
    Bytes size;
    Address addr;
    SpanIndex index;
  };
  /// Sorted with the best last, where it is cheapest to take.
  using Chunk = std::vector<Entry>;

  /// The holes of one class. A class with many is cut into chunks, so that a change moves few.
  struct Bin {
    Chunk best;
    std::vector<Chunk> worse;
  };
  using Level = std::array<Bin, SizeClasses::kPerLevel>;

  static constexpr std::size_t kMaxChunk = 64;

  static bool is_worse(const Entry& entry, const Span& hole) {
    return entry.size > hole.size || (entry.size == hole.size && entry.addr < hole.addr);
  }

  Bin& bin(unsigned size_class) const {
    return (*levels_[size_class / SizeClasses::kPerLevel])[size_class % SizeClasses::kPerLevel];
  }
  Bin& open_bin(unsigned size_class) {
    auto& level = levels_[size_class / SizeClasses::kPerLevel];
    if (!level) [[unlikely]] {
      level = std::make_unique<Level>();
    }
    return (*level)[size_class % SizeClasses::kPerLevel];
  }
  static Chunk& chunk_for(Bin& bin, const Span& hole);
  static void split_chunk(Bin& bin, Chunk& chunk);
  static void drop_chunk(Bin& bin, Chunk& chunk);
  static SpanIndex search_bin(const Bin& bin, Bytes size);

  SizeClasses classes_;
  std::array<std::unique_ptr<Level>, 64> levels_;
};

inline void SizeIndex::add(const Span& hole, SpanIndex index) {
  const unsigned size_class = SizeClasses::of(hole.size);
  classes_.set(size_class);
  Bin& holes = open_bin(size_class);
  Chunk& chunk = holes.worse.empty() ? holes.best : chunk_for(holes, hole);
  chunk.emplace_back();
  auto at = chunk.end() - 1;
  for (; at != chunk.begin() && !is_worse(at[-1], hole); --at) at[0] = at[-1];
  *at = {hole.size, hole.addr, index};
  if (chunk.size() == kMaxChunk) [[unlikely]] {
    split_chunk(holes, chunk);
  }
}

inline void SizeIndex::remove(const Span& hole, SpanIndex index) {
  const unsigned size_class = SizeClasses::of(hole.size);
  Bin& holes = bin(size_class);
  Chunk& chunk = holes.worse.empty() ? holes.best : chunk_for(holes, hole);
  auto at = chunk.end() - 1;
  for (Entry carried = *at; carried.index != index;) std::swap(carried, *--at);
  chunk.pop_back();
  if (!holes.worse.empty() && chunk.empty()) [[unlikely]] {
    drop_chunk(holes, chunk);
  }
  classes_.clear_if(holes.best.empty(), size_class);
}

inline SpanIndex SizeIndex::best_fit(Bytes size) const {
  unsigned size_class = classes_.first_from(SizeClasses::of(size));
  if (size_class == SizeClasses::kNone) return kNoSpan;
  const Bin& holes = bin(size_class);
  if (holes.best.back().size >= size) return holes.best.back().index;
  // Only the request's own class can hold holes that are too small.
  if (const SpanIndex found = search_bin(holes, size); found != kNoSpan) return found;
  size_class = classes_.first_from(size_class + 1);
  return size_class == SizeClasses::kNone ? kNoSpan : bin(size_class).best.back().index;
}

}  // namespace hbmsim
