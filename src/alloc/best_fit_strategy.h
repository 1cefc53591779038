#pragma once

#include "alloc/hole_allocator.h"
#include "alloc/size_index.h"

namespace hbmsim {

/// The bookkeeping of every strategy that starts from the smallest hole that fits.
class BestFitStrategy {
 public:
  void add(const Span& hole, SpanIndex index) { holes_.add(hole, index); }
  void remove(const Span& hole) { holes_.remove(hole); }
  Bytes largest(const SpanList& /*spans*/) const { return holes_.largest(); }

 protected:
  /// Leaves the bottom hole out. Among equals, it is the highest.
  SpanIndex smallest_fit(Bytes size) const { return holes_.best_fit(size); }

 private:
  SizeIndex holes_;
};

}  // namespace hbmsim
