#include "alloc/address_index.h"

#include <algorithm>

#include "base/random.h"

namespace hbmsim {
namespace {

/// A hash stands in for a treap's random priority.
bool sits_above(SpanIndex left, SpanIndex right) { return mix(left) > mix(right); }

}  // namespace

void AddressIndex::add(const Span& hole, SpanIndex index) {
  if (index >= nodes_.size()) nodes_.resize(index + 1);
  nodes_[index] = {hole.addr, hole.size, hole.size};
  root_ = insert(root_, index);
}

SpanIndex AddressIndex::first_fit(Bytes size, End end) const {
  if (largest() < size) return kNoSpan;
  for (SpanIndex at = root_;;) {
    const Node& node = nodes_[at];
    const SpanIndex nearer = end == End::top ? node.higher : node.lower;
    if (largest_under(nearer) < size && node.size >= size) return at;
    at = largest_under(nearer) >= size ? nearer : end == End::top ? node.lower : node.higher;
  }
}

SpanIndex AddressIndex::refresh(SpanIndex tree) {
  Node& node = nodes_[tree];
  node.largest = std::max({node.size, largest_under(node.lower), largest_under(node.higher)});
  return tree;
}

void AddressIndex::split(SpanIndex tree, Address at, SpanIndex& lower, SpanIndex& higher) {
  if (tree == kNoSpan) {
    lower = higher = kNoSpan;
  } else if (Node& node = nodes_[tree]; node.addr < at) {
    split(node.higher, at, node.higher, higher);
    lower = refresh(tree);
  } else {
    split(node.lower, at, lower, node.lower);
    higher = refresh(tree);
  }
}

SpanIndex AddressIndex::join(SpanIndex lower, SpanIndex higher) {
  if (lower == kNoSpan || higher == kNoSpan) return std::min(lower, higher);
  if (sits_above(lower, higher)) {
    nodes_[lower].higher = join(nodes_[lower].higher, higher);
    return refresh(lower);
  }
  nodes_[higher].lower = join(lower, nodes_[higher].lower);
  return refresh(higher);
}

SpanIndex AddressIndex::insert(SpanIndex tree, SpanIndex node) {
  if (tree == kNoSpan || sits_above(node, tree)) {
    split(tree, nodes_[node].addr, nodes_[node].lower, nodes_[node].higher);
    return refresh(node);
  }
  SpanIndex& child =
      nodes_[node].addr < nodes_[tree].addr ? nodes_[tree].lower : nodes_[tree].higher;
  child = insert(child, node);
  return refresh(tree);
}

SpanIndex AddressIndex::erase(SpanIndex tree, Address addr) {
  Node& node = nodes_[tree];
  if (node.addr == addr) return join(node.lower, node.higher);
  SpanIndex& child = addr < node.addr ? node.lower : node.higher;
  child = erase(child, addr);
  return refresh(tree);
}

}  // namespace hbmsim
