// Prints a workload as a native trace, with the labels and steps that a recording has.

#include <fmt/format.h>

#include <cstdio>
#include <string>

#include "workloads.h"

int main(int argc, char** argv) try {
  using namespace hbmsim::bench;
  if (argc != 4) throw std::runtime_error("usage: write_workload step|random|holes LIVE EVENTS");
  const auto live = static_cast<std::uint32_t>(std::stoul(argv[2]));
  fmt::print("{{\"hbmsim_trace\":1,\"capacity\":{},\"origin\":\"generated\"}}\n", kCapacity);
  std::vector<std::int64_t> ids(std::size_t{4} * live + 1);
  std::int64_t count = 0;
  const std::int64_t step_length = std::int64_t{2} * live;
  make_workload(argv[1], live, std::stoll(argv[3]), [&](Operation operation) {
    if (count++ % step_length == 0)
      fmt::print("{{\"op\":\"mark\",\"step\":{}}}\n", count / step_length);
    if (operation.size == 0)
      return fmt::print("{{\"op\":\"free\",\"id\":{}}}\n", ids[operation.slot]);
    ids[operation.slot] = count;
    fmt::print(
        "{{\"op\":\"alloc\",\"id\":{},\"bytes\":{},\"name\":\"layer_{}/"
        "kernel\",\"site\":\"model.py:{}\"}}\n",
        count, operation.size, operation.slot, 100 + operation.slot % 40);
  });
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
