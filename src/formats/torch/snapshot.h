#pragma once

#include <memory>

#include "io/input.h"
#include "trace/source.h"

namespace hbmsim {

bool is_torch_snapshot(const Input& input);
std::unique_ptr<TraceSource> open_torch_snapshot(const Input& input);

}  // namespace hbmsim
