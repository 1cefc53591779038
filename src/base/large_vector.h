#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>
#include <vector>

namespace hbmsim {

/// Asks for huge pages once a table is large. Tables of live buffers are read at random, and in a
/// virtual machine a miss in the TLB costs more than one in the cache.
template <typename Value>
struct HugePageAllocator {
  using value_type = Value;

  HugePageAllocator() = default;
  template <typename Other>
  explicit HugePageAllocator(const HugePageAllocator<Other>& /*other*/) {}
  bool operator==(const HugePageAllocator&) const = default;

  Value* allocate(std::size_t count) {
    if (!is_large(count)) return std::allocator<Value>().allocate(count);
    const std::size_t size = (count * sizeof(Value) + kPage - 1) / kPage * kPage;
    void* memory = ::operator new (size, std::align_val_t{kPage});
    // Only a hint: where the kernel declines, the pages are ordinary ones.
    madvise(memory, size, MADV_HUGEPAGE);
    return static_cast<Value*>(memory);
  }

  void deallocate(Value* memory, std::size_t count) {
    if (!is_large(count)) return std::allocator<Value>().deallocate(memory, count);
    ::operator delete (memory, std::align_val_t{kPage});
  }

 private:
  static constexpr std::size_t kPage = std::size_t{2} << 20U;
  static bool is_large(std::size_t count) { return count * sizeof(Value) >= kPage / 2; }
};

template <typename Value>
using LargeVector = std::vector<Value, HugePageAllocator<Value>>;

}  // namespace hbmsim
