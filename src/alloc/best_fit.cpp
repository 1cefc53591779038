// Plain best fit: as the TPU, except that the bottom hole is a hole like any other.

#include "alloc/hole_allocator.h"
#include "alloc/size_index.h"

namespace hbmsim {
namespace {

struct BestFitStrategy : SizeIndex {
  Choice choose(Bytes size, const SpanList& spans) const {
    const SpanIndex hole = best_fit(size);
    const Bytes bottom = spans[kBottomHole].size;
    return {bottom >= size && (hole == kNoSpan || bottom < spans[hole].size) ? kBottomHole : hole};
  }
};

}  // namespace

std::unique_ptr<Allocator> make_best_fit_allocator(Arena arena) {
  return std::make_unique<HoleAllocator<BestFitStrategy>>(arena);
}

}  // namespace hbmsim
