#include "formats/log/memory_errors.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "device/profile.h"
#include "formats/log/phrase.h"

namespace hbmsim {

struct ErrorCollector::Clause {
  enum class Role : std::uint8_t {
    /// Starts a message.
    opens,
    /// Continues a message of its sort, or starts one whose beginning is cut off.
    joins,
    /// Means something only inside a message of its sort.
    adds,
    /// Stands before a message.
    precedes,
  };
  /// What its captures hold, besides figures.
  enum class Detail : std::uint8_t {
    none,
    program,
    code,
    status,
    chip,
    location,
    allocator,
    utilization,
    array,
    whole_array,
    shape,
    unpadded,
    op,
    label,
    site,
  };
  struct Sort {
    ErrorKind kind = ErrorKind::allocate;
    std::string_view space = "hbm";
    std::string_view reporter{};
  };

  std::string_view pattern;
  Role role;
  Sort sort{};
  /// One for each `$` and `#`.
  std::vector<Figure> figures{};
  Detail detail = Detail::none;
};

namespace {

using ErrorClause = ErrorCollector::Clause;

constexpr std::size_t kMaxDistinctErrors = 1000;
constexpr std::size_t kMaxLoggedArrays = 100;
constexpr std::size_t kMaxErrorLocations = 256;
/// How much other text may stand between two phrases of a sentence, and of a compiler's report.
constexpr Bytes kMaxSentenceGap = 1500;
constexpr Bytes kMaxReportGap = 12 * kKiB;

const std::vector<ErrorClause>& error_clauses() {
  using enum ErrorClause::Role;
  using enum Figure;
  using Detail = ErrorClause::Detail;
  constexpr ErrorClause::Sort reserve{ErrorKind::reserve};
  constexpr ErrorClause::Sort allocate{};
  constexpr ErrorClause::Sort compile{ErrorKind::compile};
  constexpr ErrorClause::Sort any_backend{.reporter = "xla"};
  constexpr ErrorClause::Sort gpu{.space = "gpu"};
  constexpr ErrorClause::Sort python{.space = "host", .reporter = "python"};
  constexpr ErrorClause::Sort kernel{.space = "host", .reporter = "kernel"};
  constexpr ErrorClause::Sort shell{.space = "host", .reporter = "shell"};
  constexpr ErrorClause::Sort malloc{.space = "host", .reporter = "allocator"};
  // clang-format off
  static const std::vector<ErrorClause> clauses = {
      {"error loading program '@'", precedes, {}, {}, Detail::program},
      {"error loading program @: attempting", precedes, {}, {}, Detail::program},
      {"E#: Runtime", precedes, {}, {none}, Detail::code},
      {"E#: CompileTime", precedes, {}, {none}, Detail::code},
      {"resource_exhausted", precedes, {}, {}, Detail::status},
      {"resource exhausted", precedes, {}, {}, Detail::status},
      {"accelerator_type=@", precedes, {}, {}, Detail::chip},
      {"TPU v# lite", precedes, {}, {}, Detail::chip},
      {"TPU v@", precedes, {}, {}, Detail::chip},
      // So that its end is not taken for Python's MemoryError when it wraps.
      {"OutOfMemoryError", precedes},

      {"attempting to reserve $", opens, reserve, {requested}},
      {"attempting to allocate $", opens, allocate, {requested}},
      {"could not allocate # bytes in memory", opens, allocate, {requested}},
      {"could not allocate # bytes ..", opens, allocate, {requested}},
      {"failed to allocate request for $ (#B)", opens, any_backend, {none, requested}},
      {"failed to allocate request for $", opens, any_backend, {requested}},
      {"there are $ free", adds, allocate, {free}},
      {"there are $ free, $ reserved", joins, reserve, {free, reserved}},
      {"not possible. there are $ free", joins, allocate, {free}},
      {".. $ free", adds, allocate, {free}},
      {"$ free", adds, allocate, {free}},
      {", $ reserved", adds, allocate, {reserved}},
      {"and $ reservable", adds, allocate, {reservable}},
      {".. $ reservable", adds, allocate, {reservable}},
      {"$ reservable", adds, allocate, {reservable}},
      {"region of free memory is $", adds, allocate, {largest_hole}},
      {"max free chunk $", adds, allocate, {largest_hole}},
      {"; # bytes allocatable", adds, allocate, {largest_hole}},
      {".. # bytes allocatable", adds, allocate, {largest_hole}},
      {".. # bytes available", adds, allocate, {free}},
      {", # bytes available", adds, allocate, {free}},
      {"#x#x#_HBM#", adds, allocate, {none, none, none, none}, Detail::location},
      {"hbm capacity $:", adds, allocate, {capacity}},
      {"currently allocated: $", adds, allocate, {allocated}},
      {"program requirement: $ ( # bytes", adds, allocate, {none, requested_exact}},

      {"out of memory in memory space ^", opens, compile},
      {"out of memory on hbm", opens, compile},
      {"allocation (size=#) would exceed memory (size=#)", opens, compile, {requested, capacity}, Detail::whole_array},
      {"allocation (size=#) would exceed", opens, compile, {requested}, Detail::whole_array},
      {"aborting compilation early", opens, compile},
      {"tensorcore hbm usage: $, sparsecore hbm usage $", joins, compile, {tensor_core, sparse_core}},
      {"used $ of $ ^", joins, compile, {used, capacity}},
      {"exceeded ^ capacity by $", joins, compile, {exceeded_by}},
      {"hlo temporaries ($) exceeds available hbm ($)", joins, compile, {hlo_temp, capacity}},
      {"scoped allocation with size $ and limit $ exceeded scoped ^ limit by $", joins, compile, {requested, capacity, exceeded_by}},
      {"scoped allocation with size $ and limit $", joins, {ErrorKind::compile, "vmem"}, {requested, capacity}},
      {"total ^ usage >= $", joins, compile, {total}},
      {"program ^ requirement $", joins, compile, {program_requirement}},
      {"largest program allocations in ^", joins, compile},
      {"#. size: $ operator", joins, compile, {}, Detail::array},
      {"#. size: $ shape", joins, compile, {}, Detail::array},
      {"#. size: $", adds, compile, {}, Detail::array},
      {"tensorcore hbm usage: $", joins, compile, {tensor_core}},
      {"sparsecore hbm usage $", adds, compile, {sparse_core}},
      {"used $ of $", adds, compile, {used, capacity}},
      {"hlo temporaries ($) exceeds", joins, compile, {hlo_temp}},
      {"hlo temporaries ($)", adds, compile, {hlo_temp}},
      {"available hbm ($)", adds, compile, {capacity}},
      {"exceeding available bytes: $", adds, compile, {capacity}},
      {"requires $, has $ available", adds, compile, {requested, capacity}},
      {"space=^", adds, compile},
      {"hlo module: @.", adds, compile, {}, Detail::program},
      {"hlo module: @", adds, compile, {}, Detail::program},
      {"reserved $", adds, compile, {reserved}},
      {"program $", adds, compile, {program_size}},
      {"arguments $", adds, compile, {arguments}},
      {"output size $", adds, compile, {outputs}},
      {"shares $ with", adds, compile, {shared_outputs}},
      {"global $", adds, compile, {global}},
      {"scoped $", adds, compile, {scoped}},
      {"hlo temp $ (#% utilization", adds, compile, {hlo_temp, none}, Detail::utilization},
      {"hlo temp $", adds, compile, {hlo_temp}},
      {"unpadded ($) padded ($)", adds, compile, {temp_unpadded, temp_padded}},
      {"% fragmentation ($)", adds, compile, {temp_fragmentation}},
      {"shape: @[&]{&}", adds, compile, {}, Detail::shape},
      {"shape: @[&]", adds, compile, {}, Detail::shape},
      {"shape = '@[&]{&}", adds, compile, {}, Detail::shape},
      {"shape = '@[&]", adds, compile, {}, Detail::shape},
      {"unpadded size: $", adds, compile, {}, Detail::unpadded},
      {"op_name= ~", adds, compile, {}, Detail::op},
      {"xla label: %@", adds, compile, {}, Detail::label},
      {"xla label: @", adds, compile, {}, Detail::label},
      {"tag = 'output of @", adds, compile, {}, Detail::label},
      {"source_file= ~ source_line=#", adds, compile, {}, Detail::site},

      {"CUDA out of memory", opens, gpu},
      {"HIP out of memory", opens, gpu},
      {"cuda error: out of memory", opens, gpu},
      {"CUDA_ERROR_OUT_OF_MEMORY", opens, gpu},
      {"out of memory while trying to allocate # bytes", opens, gpu, {requested}},
      {"out of memory while trying to allocate $", opens, gpu, {requested}},
      {"allocator (@) ran out of memory trying to allocate $", opens, gpu, {requested}, Detail::allocator},
      {"OOM when allocating tensor", opens, gpu},
      {"by allocator @", adds, gpu, {}, Detail::allocator},
      {"tried to allocate $", adds, gpu, {requested}},
      {"total capacity of $ of which $ is free", adds, gpu, {capacity, free}},
      {"total capacty of $ of which $ is free", adds, gpu, {capacity, free}},
      {"; $ total capacity", adds, gpu, {capacity}},
      {"; $ free", adds, gpu, {free}},
      {"and $ is reserved by pytorch but unallocated", adds, gpu, {cached}},

      {"MemoryError", opens, python},
      {"_ArrayMemoryError", opens, python},
      {"unable to allocate $ for an array", joins, python, {requested}},
      {"invoked oom-killer", joins, kernel},
      {"oom-kill", joins, kernel},
      {"oom_kill event", joins, kernel},
      {"out of memory: kill", joins, kernel},
      {"OOMKilled", joins, kernel},
      {"node running low on memory", joins, kernel},
      {"anon-rss:$", adds, kernel, {used}},
      {"Killed", joins, shell},
      {"exit code 137", joins, shell},
      {"std::bad_alloc", joins, malloc},
      {"Cannot allocate memory", joins, malloc},
      {"out of memory allocating # bytes", opens, malloc, {requested}},
      {"memory: you tried to allocate # bytes", opens, malloc, {requested}},
  };
  // clang-format on
  return clauses;
}

/// Whether words that a message uses stand here for something else.
bool is_false_alarm(const ErrorClause& clause, const LogPhrase& phrase, bool has_preamble) {
  const std::string_view before = trim(phrase.before);
  const std::string_view after = phrase.after;
  const bool ends_line = after.empty() || is_line_break(after.front()) || after.front() == '"';
  if (clause.pattern == "MemoryError") {
    return before.ends_with("except") || before.ends_with("raise") ||
           !(ends_line || after.starts_with(':') || after.starts_with("()"));
  }
  if (clause.pattern == "Killed") {
    // A shell prints it alone, or after the process id.
    const bool starts_line = phrase.before.empty() || is_line_break(phrase.before.back());
    return !(starts_line && ends_line) && !(contains(before, ": line ") && is_digit(before.back()));
  }
  if (clause.pattern == "OOMKilled") return contains(after.substr(0, 10), "false");
  if (clause.pattern == "oom-kill") return after.starts_with('-');
  if (clause.pattern.starts_with("attempting")) {
    return !has_preamble && after.size() > 1 && after[0] == ' ' && is_letter(after[1]) &&
           !after.starts_with(" at") && !after.starts_with(" Th") && !is_line_break(after.back()) &&
           !contains(after.substr(0, 4), "\n");
  }
  return false;
}

/// Whether `part` is `whole` with some of it cut off.
bool is_shortened(const LoggedError& part, const LoggedError& whole) {
  if (part.kind != whole.kind || part.memory_space != whole.memory_space ||
      part.reporter != whole.reporter || (!part.program.empty() && part.program != whole.program)) {
    return false;
  }
  return std::equal(part.figures.begin(), part.figures.end(), whole.figures.begin(),
                    [](const auto& mine, const auto& theirs) { return !mine || mine == theirs; });
}

bool stands_before(const LoggedError& left, const LoggedError& right) {
  return std::pair(left.log, left.line) < std::pair(right.log, right.line);
}

void fold_into(LoggedError& kept, LoggedError& repeat) {
  kept.count += repeat.count;
  if (stands_before(repeat, kept)) {
    kept.log = repeat.log;
    kept.line = repeat.line;
  }
  if (kept.code.empty()) kept.code = repeat.code;
  if (repeat.arrays.size() > kept.arrays.size()) kept.arrays = std::move(repeat.arrays);
  if (kept.locations.size() < kMaxErrorLocations) kept.locations.merge(repeat.locations);
}

void describe_array(ErrorClause::Detail detail, std::span<const std::string> captures,
                    LoggedArray& entry) {
  using enum ErrorClause::Detail;
  if (detail == shape && entry.shape.empty()) {
    entry.shape = fmt::format("{}[{}]", captures[0], captures[1]);
    if (captures.size() > 2) entry.shape += "{" + captures[2] + "}";
  } else if (detail == unpadded && !entry.unpadded) {
    entry.unpadded = captured_size(captures[0]);
  } else if ((detail == op || detail == label) && entry.op.empty()) {
    entry.op = captures[0].substr(0, captures[0].find('['));
  } else if (detail == site && entry.site.empty()) {
    entry.site = captures[0] + ":" + captures[1];
  }
}

}  // namespace

std::vector<std::string_view> ErrorCollector::patterns() {
  std::vector<std::string_view> patterns;
  for (const Clause& clause : error_clauses()) patterns.push_back(clause.pattern);
  return patterns;
}

bool ErrorCollector::accepts(const Clause& clause, std::size_t pattern) const {
  if (!open_ || clause.role == Clause::Role::opens) return false;
  if (clause.role == Clause::Role::joins && clause.detail != Clause::Detail::array &&
      open_patterns_.contains(pattern)) {
    return false;
  }
  const bool compiling = open_->kind == ErrorKind::compile;
  const bool on_tpu = compiling || open_->memory_space == "hbm";
  // Old runtimes follow their sentence with a table of the device, and the compiler's report.
  if (clause.sort.kind == ErrorKind::compile) {
    return compiling || (on_tpu && (*open_)[Figure::capacity]);
  }
  if (compiling || clause.sort.space != open_->memory_space) return false;
  if (clause.role == Clause::Role::adds) return true;
  return on_tpu ? !(*open_)[Figure::free]
                : clause.sort.reporter == open_->reporter || clause.sort.reporter == "shell";
}

bool ErrorCollector::take(std::size_t pattern, const LogPhrase& phrase) {
  const Clause& clause = error_clauses()[pattern];
  const bool is_report = open_ && open_->kind == ErrorKind::compile;
  if (phrase.position - last_position_ > (is_report ? kMaxReportGap : kMaxSentenceGap)) {
    close_error();
  }
  if (preamble_position_ && phrase.position - *preamble_position_ > kMaxSentenceGap) {
    forget_preamble();
  }
  if (clause.detail == Clause::Detail::chip) {
    const std::string name = (clause.pattern.starts_with("TPU") ? "v" : "") + phrase.captures[0] +
                             (clause.pattern.ends_with("lite") ? " lite" : "");
    if (const auto chip = named_chip_.empty() ? find_builtin_device(name) : std::nullopt)
      named_chip_ = chip->name;
    return true;
  }
  if (clause.role == Clause::Role::precedes) {
    if (clause.detail == Clause::Detail::program) coming_program_ = phrase.captures[0];
    if (clause.detail == Clause::Detail::code) coming_code_ = "E" + phrase.captures[0];
    if (first_status_line_ == 0) first_status_line_ = phrase.line;
    preamble_position_ = phrase.position;
    return true;
  }
  if (is_false_alarm(clause, phrase, preamble_position_.has_value())) return false;
  if (!accepts(clause, pattern)) {
    if (clause.role == Clause::Role::adds) return false;
    open_error(clause, phrase);
  }
  open_patterns_.insert(pattern);
  last_position_ = phrase.position;
  describe(clause, phrase);
  return true;
}

void ErrorCollector::open_error(const Clause& clause, const LogPhrase& phrase) {
  close_error();
  LoggedError& error = open_.emplace();
  error.kind = clause.sort.kind;
  error.memory_space = clause.sort.space;
  error.reporter = clause.sort.reporter;
  error.program = coming_program_;
  error.code = coming_code_;
  error.log = log_;
  error.line = phrase.line;
  forget_preamble();
}

void ErrorCollector::forget_preamble() {
  preamble_position_.reset();
  coming_program_.clear();
  coming_code_.clear();
}

void ErrorCollector::end_log() {
  close_error();
  forget_preamble();
  ++log_;
}

void ErrorCollector::describe(const Clause& clause, const LogPhrase& phrase) {
  using Detail = Clause::Detail;
  if (!open_) return;
  LoggedError& error = *open_;
  const auto captures = phrase.captures;
  auto capture = captures.begin();
  auto figure = clause.figures.begin();
  for (const char placeholder : clause.pattern) {
    if (!contains("$#^@&~", std::string_view(&placeholder, 1))) continue;
    const std::string& text = *capture++;
    // A report on one memory goes on to list the others.
    if (placeholder == '^' && (open_patterns_.size() == 1 || clause.pattern == "space=^")) {
      error.memory_space = to_lower(text);
    }
    if ((placeholder != '$' && placeholder != '#') || figure == clause.figures.end()) continue;
    const Figure which = *figure++;
    // The program's own list has a `reserved` too.
    if (which == Figure::none ||
        (which == Figure::reserved && error[Figure::program_requirement])) {
      continue;
    }
    if (!error[which]) error.figures[static_cast<std::size_t>(which)] = captured_size(text);
  }
  // The start of the sentence was cut off.
  if (error.kind == ErrorKind::allocate && error[Figure::reservable])
    error.kind = ErrorKind::reserve;

  if (clause.detail == Detail::program) {
    error.program = captures[0];
  } else if (clause.detail == Detail::location) {
    error.locations.insert(
        fmt::format("{}x{}x{}_HBM{}", captures[0], captures[1], captures[2], captures[3]));
    if (error.locations.size() > kMaxErrorLocations) error.locations.erase(error.locations.begin());
  } else if (clause.detail == Detail::allocator) {
    const std::string name = to_lower(captures[0]);
    if (contains(name, "cpu") || contains(name, "host")) {
      error.memory_space = "host";
      error.reporter = "allocator";
    }
  } else if (clause.detail == Detail::utilization) {
    if (!error.utilization) error.utilization = parse_number(captures[1]);
  } else if (clause.detail == Detail::array || clause.detail == Detail::whole_array) {
    const auto size = captured_size(captures[clause.detail == Detail::array ? 1 : 0]);
    if (size && error.arrays.size() < kMaxLoggedArrays) error.arrays.push_back({*size});
  } else if (!error.arrays.empty()) {
    describe_array(clause.detail, captures, error.arrays.back());
  }
}

void ErrorCollector::close_error() {
  if (!open_) return;
  LoggedError& error = *open_;
  std::string key = fmt::format("{} {} {} {}", name_of(error.kind), error.memory_space,
                                error.reporter, error.program);
  for (const auto& figure : error.figures) key += figure ? fmt::format(" {}", *figure) : " ";
  if (const auto earlier = index_by_key_.find(key); earlier != index_by_key_.end()) {
    fold_into(errors_[earlier->second], error);
  } else if (errors_.size() < kMaxDistinctErrors) {
    index_by_key_.emplace(std::move(key), errors_.size());
    errors_.push_back(std::move(error));
  } else {
    ++left_out_;
  }
  open_.reset();
  open_patterns_.clear();
}

std::vector<LoggedError> ErrorCollector::finish(std::vector<std::string>& notes) {
  for (LoggedError& part : errors_) {
    const auto whole = std::find_if(errors_.begin(), errors_.end(), [&](const LoggedError& other) {
      return &other != &part && other.count > 0 && is_shortened(part, other);
    });
    if (whole == errors_.end()) continue;
    fold_into(*whole, part);
    part.count = 0;
  }
  std::erase_if(errors_, [](const LoggedError& error) { return error.count == 0; });
  std::stable_sort(errors_.begin(), errors_.end(), stands_before);
  if (left_out_ > 0) {
    notes.push_back(fmt::format("Only the first {} distinct errors are kept; {} followed.",
                                format_count(kMaxDistinctErrors), count_of(left_out_, "other")));
  }
  if (errors_.empty() && first_status_line_ > 0) {
    notes.push_back(fmt::format(
        "Line {} speaks of an exhausted resource or a failed load, but not in a memory message "
        "that hbmsim knows. It may be a quota, or the message may be cut before its first figure.",
        first_status_line_));
  }
  return std::move(errors_);
}

}  // namespace hbmsim
