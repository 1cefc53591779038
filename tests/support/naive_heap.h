#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/bytes.h"

namespace hbmsim {

/// The naive twin of the allocators: a list of blocks, from which it finds the holes afresh.
struct NaiveHeap {
  struct Range {
    Bytes start;
    Bytes size;
  };

  Bytes capacity = 0;
  Bytes reserved = 0;
  /// Start to size.
  std::map<Bytes, Bytes> blocks{};

  std::vector<Range> holes() const {
    std::vector<Range> found;
    Bytes at = reserved;
    for (const auto& [start, size] : blocks) {
      if (start > at) found.push_back({at, start - at});
      at = start + size;
    }
    if (capacity > at) found.push_back({at, capacity - at});
    return found;
  }

  Bytes reservable() const { return blocks.empty() ? capacity : blocks.begin()->first; }

  Bytes free() const {
    Bytes total = 0;
    for (const Range& hole : holes()) total += hole.size;
    return total;
  }

  Bytes largest_hole() const {
    Bytes largest = 0;
    for (const Range& hole : holes()) largest = std::max(largest, hole.size);
    return largest;
  }

  bool is_free(Bytes start, Bytes size) const {
    const std::vector<Range> all = holes();
    return std::any_of(all.begin(), all.end(), [&](const Range& hole) {
      return hole.start <= start && start + size <= hole.start + hole.size;
    });
  }

  /// For `tpu`, `best-fit`, `first-fit-top` and `first-fit-bottom`.
  std::optional<Bytes> choose(std::string_view policy, Bytes size) const {
    const auto rank = [&](const Range& hole) {
      return std::tuple(policy == "tpu" && hole.start == reserved,
                        policy.starts_with("first") ? 0 : hole.size,
                        policy == "first-fit-bottom" ? hole.start : -hole.start);
    };
    std::optional<Range> best;
    for (const Range& hole : holes()) {
      if (hole.size >= size && (!best || rank(hole) < rank(*best))) best = hole;
    }
    if (!best) return std::nullopt;
    return policy == "first-fit-bottom" ? best->start : best->start + best->size - size;
  }
};

}  // namespace hbmsim
