#pragma once

#include <simdjson.h>

#include <deque>
#include <string>
#include <vector>

#include "trace/event.h"

namespace hbmsim {

/// Turns parsed lines into events. They point into the parser and into this object.
class EventDecoder {
 public:
  /// Forgets earlier events, and makes room for those in `text_size` bytes of JSON.
  void reset(std::size_t text_size);

  /// Fills an event that is as constructed. Throws InputError, without a place.
  void decode(simdjson::dom::object object, Event& event);

 private:
  enum class Key : std::uint8_t;
  struct KeyTable;

  void decode_value(Key key, std::string_view name, simdjson::dom::element value, Event& event);
  Id read_id(std::string_view key, simdjson::dom::element value);
  std::span<const Id> read_ids(std::string_view key, simdjson::dom::element value);
  std::string_view read_pool(simdjson::dom::element value);
  Counters& counters_of(Event& event);

  std::vector<Id> ids_;
  std::deque<std::string> texts_;
  std::deque<Counters> counters_;
};

}  // namespace hbmsim
