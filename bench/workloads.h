#pragma once

#include <cmath>
#include <cstdint>
#include <numeric>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/random.h"

namespace hbmsim::bench {

constexpr Bytes kGranule = 128;
constexpr Bytes kCapacity = Bytes{1} << 44;

/// Slots are dense, and used again after a free.
struct Operation {
  std::uint32_t slot = 0;
  /// 0 for a free.
  Bytes size = 0;
};

/// Sizes from 128 bytes to 16 MiB, as many in each power of two.
inline Bytes random_size(Random& random) {
  return round_up(std::llround(std::exp2(7 + 17 * random.fraction())), kGranule);
}

/// A random buffer dies, and one of a random size is born.
template <typename Emit>
void random_workload(std::uint32_t live, std::int64_t events, Emit emit) {
  Random random(1);
  for (std::uint32_t slot = 0; slot < live; ++slot) emit(Operation{slot, random_size(random)});
  for (events -= live; events > 0; events -= 2) {
    const auto slot = static_cast<std::uint32_t>(random.below(live));
    emit(Operation{slot, 0});
    emit(Operation{slot, random_size(random)});
  }
}

/// Training steps over 48 shapes. Half the buffers are parameters. Activations pile up going
/// forward; going back, each dies and its layer's parameter is replaced.
template <typename Emit>
void step_workload(std::uint32_t live, std::int64_t events, Emit emit) {
  Random random(1);
  std::vector<Bytes> shapes(48);
  for (Bytes& size : shapes) size = random_size(random);
  std::vector<Bytes> sizes(live);
  for (Bytes& size : sizes) size = shapes[random.below(shapes.size())];
  const std::uint32_t layers = live / 2;
  std::vector<std::uint32_t> parameters(layers);
  std::iota(parameters.begin(), parameters.end(), 0);
  std::uint32_t spare = live;
  for (const std::uint32_t layer : parameters) emit(Operation{layer, sizes[layer]});
  for (events -= layers; events > 0; events -= std::int64_t{4} * layers) {
    for (std::uint32_t slot = layers; slot < 2 * layers; ++slot) emit(Operation{slot, sizes[slot]});
    for (std::uint32_t layer = layers; layer-- > 0;) {
      emit(Operation{spare, sizes[layer]});
      emit(Operation{layers + layer, 0});
      std::swap(spare, parameters[layer]);
      emit(Operation{spare, 0});
    }
  }
}

/// `holes` equal holes between buffers that stay. Bursts of buffers fill the highest, and then
/// others die in a random order, so holes come and go all through the class.
template <typename Emit>
void equal_holes_workload(std::uint32_t holes, std::int64_t events, Emit emit) {
  constexpr Bytes kSize = 4096;
  constexpr std::uint32_t kBurst = 1000;
  Random random(1);
  std::vector<std::uint32_t> movers;
  for (std::uint32_t slot = 0; slot <= 4 * holes; ++slot) {
    emit(Operation{slot, kSize});
    if (slot % 2 == 1) movers.push_back(slot);
  }
  random.shuffle(movers.begin(), movers.end());
  for (; movers.size() > holes; movers.pop_back()) emit(Operation{movers.back(), 0});
  for (events -= std::int64_t{5} * holes; events > 0; events -= std::int64_t{2} * kBurst) {
    for (std::uint32_t i = 0; i < kBurst; ++i) {
      std::swap(movers[i], movers[i + random.below(movers.size() - i)]);
      emit(Operation{movers[i], 0});
    }
    for (std::uint32_t i = 0; i < kBurst; ++i) emit(Operation{movers[i], kSize});
  }
}

/// `kind` is `step`, `random` or `holes`.
template <typename Emit>
void make_workload(std::string_view kind, std::uint32_t count, std::int64_t events, Emit emit) {
  if (kind == "step") return step_workload(count, events, emit);
  if (kind == "random") return random_workload(count, events, emit);
  equal_holes_workload(count, events, emit);
}

}  // namespace hbmsim::bench
