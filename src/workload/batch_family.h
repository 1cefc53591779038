#pragma once

#include <memory>
#include <string>
#include <vector>

#include "trace/source.h"
#include "workload/temp_curve.h"

namespace hbmsim {

/// A run at one batch size. The trace refers to its family.
struct BatchCase {
  std::unique_ptr<TraceSource> trace;
  /// Of the largest program.
  TempFigure temp;
};

/// One run, at any batch size.
class BatchFamily {
 public:
  virtual ~BatchFamily() = default;

  virtual const std::string& name() const = 0;
  /// May be called from several threads. Throws InputError.
  virtual BatchCase at(std::int64_t batch) const = 0;
  /// The largest batch size that anything was said of, or 0.
  virtual std::int64_t largest_known_batch() const = 0;
  /// What is assumed, as sentences.
  virtual std::vector<std::string> notes() const = 0;
};

struct TraceAtBatch {
  std::unique_ptr<TraceSource> source;
  /// Nothing: as its header says.
  std::optional<std::int64_t> batch;
};

/// Traces of one script. Several are interpolated event by event; of a single one, the batch's
/// buffers are scaled. `temps` beat what the traces say. Throws InputError.
std::unique_ptr<BatchFamily> family_of_traces(const std::vector<TraceAtBatch>& traces,
                                              const std::vector<TempCurve>& temps);

}  // namespace hbmsim
