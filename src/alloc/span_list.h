#pragma once

#include <cstdint>
#include <vector>

#include "base/bytes.h"

namespace hbmsim {

using SpanIndex = std::uint32_t;
constexpr SpanIndex kNoSpan = UINT32_MAX;

/// A block or a hole, linked to its neighbours in memory.
struct Span {
  Address addr{};
  Bytes size = 0;
  SpanIndex below = kNoSpan;
  SpanIndex above = kNoSpan;
  bool is_hole = false;

  Address end() const { return addr + size; }
};

/// Spans in one vector, linked by index, so that splitting and merging allocate nothing.
class SpanList {
 public:
  explicit SpanList(Bytes granule = 1) : granule_(granule) {}

  Bytes granule() const { return granule_; }
  Span& operator[](SpanIndex index) { return spans_[index]; }
  const Span& operator[](SpanIndex index) const { return spans_[index]; }

  /// Stores a span; the caller links its neighbours to it.
  SpanIndex add(const Span& span) {
    if (spare_ == kNoSpan) {
      spans_.push_back(span);
      return static_cast<SpanIndex>(spans_.size() - 1);
    }
    const SpanIndex index = spare_;
    spare_ = spans_[index].above;
    spans_[index] = span;
    return index;
  }

  /// Makes a new span of the top `size` bytes of `lower`, which must have a span above it.
  SpanIndex split_top(SpanIndex lower, Bytes size, bool is_hole) {
    Span& span = spans_[lower];
    span.size -= size;
    const SpanIndex above = span.above;
    const SpanIndex upper = add({span.end(), size, lower, above, is_hole});
    spans_[lower].above = upper;
    spans_[above].below = upper;
    return upper;
  }

  /// Adds the span above `lower` to it. That one must have a span above it in turn.
  void merge_above(SpanIndex lower) {
    Span& span = spans_[lower];
    const SpanIndex upper = span.above;
    span.size += spans_[upper].size;
    span.above = spans_[upper].above;
    spans_[span.above].below = lower;
    discard(upper);
  }

  void discard(SpanIndex index) {
    spans_[index].above = spare_;
    spare_ = index;
  }

 private:
  std::vector<Span> spans_;
  SpanIndex spare_ = kNoSpan;
  Bytes granule_;
};

}  // namespace hbmsim
