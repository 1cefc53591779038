#pragma once

#include <algorithm>
#include <map>

#include "alloc/allocator.h"
#include "alloc/policies.h"
#include "alloc/span_list.h"

namespace hbmsim {

/// The hole that touches the reservation. It always exists, if only with a size of 0.
constexpr SpanIndex kBottomHole = 0;

/// Where a request goes: into `hole`, with `gap` bytes left free above it.
struct Choice {
  SpanIndex hole = kNoSpan;
  Bytes gap = 0;
};

/// `hole`, or if that is kNoSpan the bottom hole as the last resort.
inline Choice or_bottom_hole(SpanIndex hole, Bytes size, const SpanList& spans) {
  return {hole == kNoSpan && spans[kBottomHole].size >= size ? kBottomHole : hole};
}

/// Everything that policies over one list of merging holes share. A `Strategy` is told of every
/// hole but the bottom one, and chooses:
///
///     void add(const Span& hole, SpanIndex index);
///     void remove(const Span& hole, SpanIndex index);
///     Choice choose(Bytes size, const SpanList& spans) const;
///     Bytes largest() const;
template <typename Strategy>
class HoleAllocator final : public Allocator {
 public:
  explicit HoleAllocator(Arena arena) : spans_(arena.granule) {
    spans_.add({.size = arena.capacity, .above = kTop, .is_hole = true});
    spans_.add({.addr = {arena.capacity}, .below = kBottomHole});
  }

  std::optional<Block> allocate(const Request& request) override {
    const Choice choice = strategy_.choose(request.size, spans_);
    if (choice.hole == kNoSpan) return std::nullopt;
    return carve(choice, request.size);
  }

  std::optional<Block> place(Address addr, const Request& request) override {
    const SpanIndex hole = addr < spans_[kBottomHole].end() ? kBottomHole : hole_at_or_below(addr);
    const Bytes gap = spans_[hole].end() - (addr + request.size);
    if (addr < spans_[hole].addr || gap < 0) return std::nullopt;
    return carve({hole, gap}, request.size);
  }

  void release(const Block& block) override {
    SpanIndex freed = block.token;
    if (const SpanIndex above = spans_[freed].above; spans_[above].is_hole) {
      unlist(above);
      spans_.merge_above(freed);
    }
    if (const SpanIndex below = spans_[freed].below; spans_[below].is_hole) {
      if (below == kBottomHole) return spans_.merge_above(below);
      unlist(below);
      spans_.merge_above(below);
      freed = below;
    }
    spans_[freed].is_hole = true;
    list(freed);
  }

  bool set_reservation(Bytes size) override {
    Span& bottom = spans_[kBottomHole];
    if (size > bottom.end().offset) return false;
    bottom.size = bottom.end().offset - size;
    bottom.addr = {size};
    return true;
  }

  Bytes reservable() const override { return spans_[kBottomHole].end().offset; }

  Bytes largest_hole() const override {
    return std::max(spans_[kBottomHole].size, strategy_.largest());
  }

  void copy_from(const Allocator& other) override {
    const auto& twin = static_cast<const HoleAllocator&>(other);
    spans_ = twin.spans_;
    strategy_ = twin.strategy_;
    by_address_life_ = 0;
  }

 private:
  /// An empty block at the capacity, so that every other span has one above it.
  static constexpr SpanIndex kTop = 1;

  Block carve(Choice choice, Bytes size) {
    const SpanIndex hole = choice.hole;
    const bool bottom = hole == kBottomHole;
    if (!bottom) unlist(hole);
    if (choice.gap > 0) list(spans_.split_top(hole, choice.gap, true));
    SpanIndex taken = hole;
    if (bottom || spans_[hole].size > size) {
      taken = spans_.split_top(hole, size, false);
      if (!bottom) list(hole);
    } else {
      spans_[hole].is_hole = false;
    }
    return {spans_[taken].addr, size, taken};
  }

  void list(SpanIndex hole) {
    strategy_.add(spans_[hole], hole);
    if (by_address_life_ > 0) [[unlikely]] {
      by_address_.emplace(spans_[hole].addr, hole);
      --by_address_life_;
    }
  }

  void unlist(SpanIndex hole) {
    strategy_.remove(spans_[hole], hole);
    if (by_address_life_ > 0) [[unlikely]] {
      by_address_.erase(spans_[hole].addr);
    }
  }

  SpanIndex hole_at_or_below(Address addr) {
    if (by_address_life_ == 0) {
      by_address_.clear();
      rebuild_cost_ = 64;
      for (SpanIndex at = spans_[kBottomHole].above; at != kTop; at = spans_[at].above) {
        if (spans_[at].is_hole) by_address_.emplace(spans_[at].addr, at);
        ++rebuild_cost_;
      }
    }
    by_address_life_ = std::max(rebuild_cost_, by_address_.size());
    const auto next = by_address_.upper_bound(addr);
    return next == by_address_.begin() ? kBottomHole : std::prev(next)->second;
  }

  SpanList spans_;
  Strategy strategy_;

  // Only `place` needs holes by address. The map is kept up for as long after a `place` as it
  // would take to build it again.
  std::map<Address, SpanIndex> by_address_;
  std::size_t by_address_life_ = 0;
  std::size_t rebuild_cost_ = 0;
};

}  // namespace hbmsim
