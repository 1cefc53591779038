// The TPU runtime's placement. Measured: it gives every recorded address of two real captures.

#include "alloc/best_fit_strategy.h"

namespace hbmsim {
namespace {

struct TpuStrategy : BestFitStrategy {
  Choice choose(Bytes size, const SpanList& spans) const {
    const SpanIndex hole = smallest_fit(size);
    // The bottom hole is the last resort, even when it is the closest fit.
    if (hole == kNoSpan && spans[kBottomHole].size >= size) return {kBottomHole};
    return {hole};
  }
};

}  // namespace

std::unique_ptr<Allocator> make_tpu_allocator(Arena arena) {
  return std::make_unique<HoleAllocator<TpuStrategy>>(arena);
}

}  // namespace hbmsim
