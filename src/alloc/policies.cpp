#include "alloc/policies.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/gpu_rules.h"
#include "base/text.h"

namespace hbmsim {

std::unique_ptr<Allocator> make_tpu_allocator(Arena arena);
std::unique_ptr<Allocator> make_bfc_allocator(Arena arena);
std::unique_ptr<Allocator> make_pytorch_allocator(Arena arena);

std::span<const Policy> all_policies() {
  static constexpr auto kPolicies = std::to_array<Policy>({
      {.name = kTpuPolicy,
       .summary = "the TPU runtime: best fit from the top, the bottom hole last (measured)",
       .make = make_tpu_allocator,
       .top_anchored = true},
      {.name = kBfcPolicy,
       .summary = "XLA's GPU allocator: best fit in regions that double (from its source)",
       .make = make_bfc_allocator,
       .has_regions = true},
      {.name = kTorchPolicy,
       .summary = "PyTorch's CUDA caching allocator: small and large segments (measured)",
       .make = make_pytorch_allocator,
       .has_regions = true},
  });
  return kPolicies;
}

const Policy& find_policy(std::string_view name) {
  std::string wanted = to_lower(name);
  std::replace(wanted.begin(), wanted.end(), '_', '-');
  std::vector<std::string> names;
  for (const Policy& policy : all_policies()) {
    if (policy.name == wanted) return policy;
    names.emplace_back(policy.name);
  }
  throw InputError(unknown_choice("policy", name, names));
}

}  // namespace hbmsim
