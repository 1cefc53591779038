#pragma once

#include <cstdint>
#include <vector>

#include "alloc/span_list.h"

namespace hbmsim {

/// Holes in order of address, for first fit from either end in logarithmic time. It is a treap in
/// which each node knows the largest hole beneath it.
class AddressIndex {
 public:
  enum class End : std::uint8_t { bottom, top };

  void add(const Span& hole, SpanIndex index);
  void remove(const Span& hole, SpanIndex /*index*/) { root_ = erase(root_, hole.addr); }

  /// The hole of at least `size` that is nearest to that end of memory, or kNoSpan.
  SpanIndex first_fit(Bytes size, End end) const;

  Bytes largest() const { return largest_under(root_); }

 private:
  struct Node {
    Address addr{};
    Bytes size = 0;
    Bytes largest = 0;
    SpanIndex lower = kNoSpan;
    SpanIndex higher = kNoSpan;
  };

  Bytes largest_under(SpanIndex tree) const { return tree == kNoSpan ? 0 : nodes_[tree].largest; }
  SpanIndex refresh(SpanIndex tree);
  void split(SpanIndex tree, Address at, SpanIndex& lower, SpanIndex& higher);
  SpanIndex join(SpanIndex lower, SpanIndex higher);
  SpanIndex insert(SpanIndex tree, SpanIndex node);
  SpanIndex erase(SpanIndex tree, Address addr);

  /// By the hole's own index.
  std::vector<Node> nodes_;
  SpanIndex root_ = kNoSpan;
};

}  // namespace hbmsim
