// Baseline (a) as a whole process: nlohmann_json, std::map and std::set. It only places buffers,
// with no labels and no diagnosis, and prints the capacity that they need.

#include <cstdio>
#include <fstream>
#include <nlohmann/json.hpp>
#include <string>
#include <unordered_map>

#include "ordered_baseline.h"
#include "workloads.h"

int main(int argc, char** argv) try {
  using namespace hbmsim;
  using namespace hbmsim::bench;
  std::ifstream file(argc == 2 ? argv[1] : "");
  OrderedBaseline allocator(kCapacity);
  std::unordered_map<std::int64_t, std::pair<Bytes, Bytes>> live;
  Bytes lowest = kCapacity;
  std::string line;
  if (!std::getline(file, line)) throw std::runtime_error("usage: baseline_replay TRACE");
  while (std::getline(file, line)) {
    const nlohmann::json event = nlohmann::json::parse(line);
    const auto& op = event.at("op").get_ref<const std::string&>();
    if (op == "alloc") {
      const Bytes size = round_up(event.at("bytes").get<Bytes>(), kGranule);
      const Bytes addr = allocator.allocate(size);
      live[event.at("id").get<std::int64_t>()] = {addr, size};
      lowest = std::min(lowest, addr);
    } else if (op == "free") {
      const auto block = live.extract(event.at("id").get<std::int64_t>());
      allocator.release(block.mapped().first, block.mapped().second);
    }
  }
  std::puts(std::to_string(kCapacity - lowest).c_str());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
