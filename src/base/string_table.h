#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>

namespace hbmsim {

/// Stores each distinct string once, and numbers them from 0. Its views last as long as it does.
class StringTable {
 public:
  /// The empty string is always there, under this number.
  static constexpr std::uint32_t kEmpty = 0;

  StringTable() : strings_(1) {}
  StringTable(StringTable&&) = default;
  StringTable& operator=(StringTable&&) = default;

  std::uint32_t number(std::string_view text) {
    if (text.empty()) return kEmpty;
    // Neighbouring events mostly come from one statement.
    if (text == last_text_) return last_number_;
    auto found = numbers_.find(text);
    if (found == numbers_.end()) {
      const auto next = static_cast<std::uint32_t>(strings_.size());
      found = numbers_.emplace(strings_.emplace_back(text), next).first;
    }
    last_text_ = found->first;
    last_number_ = found->second;
    return last_number_;
  }

  bool contains(std::string_view text) const { return text.empty() || numbers_.contains(text); }
  std::string_view keep(std::string_view text) { return (*this)[number(text)]; }
  const std::string& operator[](std::uint32_t number) const { return strings_[number]; }
  std::size_t size() const { return strings_.size(); }

 private:
  std::deque<std::string> strings_;
  std::unordered_map<std::string_view, std::uint32_t> numbers_;
  std::string_view last_text_;
  std::uint32_t last_number_ = kEmpty;
};

}  // namespace hbmsim
