// libFuzzer's entry. HBMSIM_FUZZ_TARGET names the target; without it, the targets are listed.

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "fuzz/targets.h"

namespace {

const hbmsim::FuzzTarget& chosen_target() {
  static const std::vector<hbmsim::FuzzTarget> kTargets = hbmsim::all_fuzz_targets();
  static const char* const kName = std::getenv("HBMSIM_FUZZ_TARGET");
  for (const hbmsim::FuzzTarget& target : kTargets) {
    if (kName != nullptr && target.name == kName) return target;
  }
  for (const hbmsim::FuzzTarget& target : kTargets) {
    std::printf("%s %s\n", target.name.c_str(), target.corpus.c_str());
  }
  std::exit(kName == nullptr ? 0 : 2);
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  chosen_target();
  // libFuzzer counts only wall time. At the limit of CPU time, ask it to finish.
  std::signal(SIGXCPU, [](int) { std::raise(SIGUSR1); });
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  hbmsim::run_fuzz_target(chosen_target(), {reinterpret_cast<const char*>(data), size});
  return 0;
}
