#include "alloc/size_index.h"

#include <algorithm>

namespace hbmsim {

SizeIndex& SizeIndex::operator=(const SizeIndex& other) {
  if (this == &other) return *this;
  constexpr unsigned kNone = SizeClasses::kNone;
  for (unsigned at = classes_.first_from(0); at != kNone; at = classes_.first_from(at + 1)) {
    bin(at).best.clear();
    bin(at).worse.clear();
  }
  classes_ = other.classes_;
  for (unsigned at = classes_.first_from(0); at != kNone; at = classes_.first_from(at + 1)) {
    open_bin(at) = other.bin(at);
  }
  return *this;
}

SizeIndex::Chunk& SizeIndex::chunk_for(Bin& bin, const Span& hole) {
  if (is_worse(bin.worse.back().back(), hole)) return bin.best;
  return *std::partition_point(bin.worse.begin(), bin.worse.end(),
                               [&](const Chunk& chunk) { return is_worse(chunk.back(), hole); });
}

void SizeIndex::split_chunk(Bin& bin, Chunk& chunk) {
  const auto middle = chunk.begin() + kMaxChunk / 2;
  Chunk worse_half;
  worse_half.reserve(kMaxChunk);
  worse_half.assign(chunk.begin(), middle);
  chunk.erase(chunk.begin(), middle);
  const auto at =
      &chunk == &bin.best ? bin.worse.end() : bin.worse.begin() + (&chunk - bin.worse.data());
  bin.worse.insert(at, std::move(worse_half));
}

void SizeIndex::drop_chunk(Bin& bin, Chunk& chunk) {
  if (&chunk == &bin.best) {
    bin.best.swap(bin.worse.back());
    bin.worse.pop_back();
  } else {
    bin.worse.erase(bin.worse.begin() + (&chunk - bin.worse.data()));
  }
}

SpanIndex SizeIndex::search_bin(const Bin& bin, Bytes size) {
  const auto fits = [&](const Entry& entry) { return entry.size >= size; };
  const Chunk* chunk = &bin.best;
  if (!fits(chunk->front())) {
    const auto past = std::partition_point(bin.worse.begin(), bin.worse.end(),
                                           [&](const Chunk& other) { return fits(other.front()); });
    if (past == bin.worse.begin()) return kNoSpan;
    chunk = &past[-1];
  }
  return std::partition_point(chunk->begin(), chunk->end(), fits)[-1].index;
}

Bytes SizeIndex::largest() const {
  const unsigned size_class = classes_.last();
  if (size_class == SizeClasses::kNone) return 0;
  const Bin& holes = bin(size_class);
  return (holes.worse.empty() ? holes.best : holes.worse.front()).front().size;
}

}  // namespace hbmsim
