#pragma once

#include <simdjson.h>

#include <deque>
#include <string>
#include <vector>

#include "formats/native/keys.h"
#include "trace/event.h"

namespace hbmsim {

/// Reads any line of a trace, with simdjson.
class EventDecoder {
 public:
  /// The event lasts until the next call. Throws InputError, without a place.
  Event& decode(std::string_view line);

 private:
  void decode_value(EventKey key, std::string_view name, simdjson::dom::element value,
                    Event& event);
  Id read_id(std::string_view key, simdjson::dom::element value);
  std::span<const Id> read_ids(std::string_view key, simdjson::dom::element value);
  void read_pool(simdjson::dom::element value, Event& event);
  Counters& counters_of(Event& event);

  simdjson::dom::parser parser_;
  Event event_;
  std::vector<Id> ids_;
  std::deque<std::string> texts_;
  Counters counters_;
};

}  // namespace hbmsim
