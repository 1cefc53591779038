#include "formats/native/reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <future>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "formats/native/event_decoder.h"
#include "formats/native/header_reader.h"
#include "formats/native/json_values.h"
#include "io/console.h"
#include "io/lines.h"

namespace hbmsim {
namespace {

/// Whether the line stops inside its object, or is the zeros that a crash leaves in a file.
bool stops_early(std::string_view line) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '"') in_string = !in_string;
    if (in_string && line[i] == '\\') ++i;
    if (!in_string) depth += line[i] == '{' ? 1 : line[i] == '}' ? -1 : 0;
  }
  return line.starts_with('\0') || (line.starts_with('{') && depth > 0);
}

/// A block of lines, and the events in it.
class LineBatch {
 public:
  bool fill(LineReader& reader) {
    first_line_ = reader.line_number() + 1;
    return reader.next_block(text_);
  }

  /// Safe to run beside the reading thread. A bad line ends the events, and `deliver` reports it.
  void parse(const std::string& file) {
    split_lines();
    events_.clear();
    error_.reset();
    cut_line_ = 0;
    if (!parse_as_array()) {
      drop_from_first_bad_line(file);
      ensure(parse_as_array(), "lines that parse alone parse together");
    }
    decoder_.reset(json_.size());
    auto line = lines_.begin();
    try {
      for (const simdjson::dom::element object : objects_) {
        Event& event = events_.emplace_back();
        event.line = (line++)->number;
        decoder_.decode(object.get_object().value_unsafe(), event);
      }
    } catch (const InputError& error) {
      error_ = error.at(line_place(file, events_.back().line));
      events_.pop_back();
    }
  }

  bool deliver(EventSink& sink, const std::string& file) const {
    for (const Event& event : events_) {
      if (!sink.accept(event)) return false;
    }
    if (error_) throw InputError(*error_);
    if (cut_line_ > 0) {
      warn(line_place(file, cut_line_) +
           ": the last line is cut short, as after a crash; the trace is read up to there");
    }
    return true;
  }

 private:
  struct Line {
    std::string_view text;
    std::int64_t number;
  };

  void split_lines() {
    lines_.clear();
    std::string_view rest = text_;
    for (std::int64_t number = first_line_; !rest.empty(); ++number) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
      if (const std::string_view text = trim(line); !text.empty()) lines_.push_back({text, number});
    }
  }

  /// simdjson is several times faster on one long document than on many short ones.
  bool parse_as_array() {
    json_.assign("[");
    json_.reserve(text_.size() + 2 + simdjson::SIMDJSON_PADDING);
    for (const Line& line : lines_) {
      if (!line.text.starts_with('{') || !line.text.ends_with('}')) return false;
      json_ += line.text;
      json_ += ',';
    }
    if (!lines_.empty()) json_.pop_back();
    json_ += ']';
    if (parser_.capacity() < json_.size() &&
        parser_.allocate(json_.size() + json_.size() / 8, kMaxJsonDepth + 1) != simdjson::SUCCESS) {
      throw std::bad_alloc();
    }
    return parser_.parse(json_.data(), json_.size(), false).get(objects_) == simdjson::SUCCESS &&
           objects_.size() == lines_.size();
  }

  void drop_from_first_bad_line(const std::string& file) {
    simdjson::dom::parser parser;
    for (auto line = lines_.begin(); line != lines_.end(); ++line) {
      try {
        parse_line(parser, line->text);
      } catch (const InputError& error) {
        const auto end = static_cast<std::size_t>(line->text.end() - text_.data());
        if (text_.find('\n', end) == std::string::npos && stops_early(line->text)) {
          cut_line_ = line->number;
        } else {
          error_ = error.at(line_place(file, line->number));
        }
        lines_.erase(line, lines_.end());
        return;
      }
    }
  }

  std::string text_;
  std::int64_t first_line_ = 0;
  std::vector<Line> lines_;
  std::string json_;
  simdjson::dom::parser parser_;
  simdjson::dom::array objects_;
  EventDecoder decoder_;
  std::vector<Event> events_;
  std::optional<InputError> error_;
  std::int64_t cut_line_ = 0;
};

std::string_view header_line(LineReader& reader) {
  while (const auto line = reader.next_line()) {
    if (!trim(*line).empty()) return trim(*line);
  }
  return {};
}

class NativeTrace final : public TraceSource {
 public:
  explicit NativeTrace(Input input) : input_(std::move(input)) {
    LineReader reader(input_, Truncation::tolerate);
    try {
      header_ = parse_header(header_line(reader));
    } catch (const InputError& error) {
      throw error.at(line_place(input_.name(), reader.line_number()));
    }
  }

  const std::string& name() const override { return input_.name(); }
  const Header& header() const override { return header_; }

  /// Other threads parse the next few batches while this one delivers.
  void read(EventSink& sink) const override {
    LineReader reader(input_, Truncation::tolerate);
    header_line(reader);
    const bool threaded = core_count() > 1;
    std::vector<LineBatch> batches(threaded ? 4 : 1);
    std::deque<std::future<void>> parsing;
    std::size_t filled = 0;
    for (std::size_t delivered = 0;; ++delivered) {
      while (parsing.size() < batches.size() && batches[filled % batches.size()].fill(reader)) {
        parsing.push_back(
            std::async(threaded && filled > 0 ? std::launch::async : std::launch::deferred,
                       &LineBatch::parse, &batches[filled % batches.size()], std::cref(name())));
        ++filled;
      }
      if (parsing.empty()) break;
      parsing.front().get();
      parsing.pop_front();
      if (!batches[delivered % batches.size()].deliver(sink, name())) return;
    }
    if (reader.was_cut_short()) {
      warn(name() +
           ": the gzip data is cut short, as after a crash; the trace is read up to there");
    }
  }

 private:
  Input input_;
  Header header_;
};

}  // namespace

bool is_native_trace(const Input& input) {
  const std::string_view text = trim(input.text_head());
  return text.starts_with('{') && contains(text, "\"hbmsim_trace\"");
}

std::unique_ptr<TraceSource> open_native_trace(const Input& input) {
  return std::make_unique<NativeTrace>(input);
}

}  // namespace hbmsim
