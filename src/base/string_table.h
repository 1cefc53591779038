#pragma once

#include <cstdint>
#include <cstring>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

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
    Recent& recent = recent_[recent_slot(text)];
    if (text != recent.text) {
      auto found = numbers_.find(text);
      if (found == numbers_.end()) {
        const auto next = static_cast<std::uint32_t>(strings_.size());
        found = numbers_.emplace(strings_.emplace_back(text), next).first;
      }
      recent = {found->first, found->second};
    }
    return recent.number;
  }

  bool contains(std::string_view text) const { return text.empty() || numbers_.contains(text); }
  std::string_view keep(std::string_view text) { return (*this)[number(text)]; }
  const std::string& operator[](std::uint32_t number) const { return strings_[number]; }
  std::size_t size() const { return strings_.size(); }

 private:
  struct Recent {
    std::string_view text;
    std::uint32_t number = kEmpty;
  };

  /// A trace repeats a few sites and shapes, which differ near their ends. Looking there first
  /// saves hashing them whole.
  static std::uint8_t recent_slot(std::string_view text) {
    std::uint64_t tail = static_cast<unsigned char>(text.back());
    if (text.size() >= sizeof tail)
      std::memcpy(&tail, &text[text.size() - sizeof tail], sizeof tail);
    return static_cast<std::uint8_t>((tail + text.size()) * 0x9E3779B97F4A7C15U >> 56U);
  }

  std::deque<std::string> strings_;
  std::unordered_map<std::string_view, std::uint32_t> numbers_;
  std::vector<Recent> recent_ = std::vector<Recent>(256);
};

}  // namespace hbmsim
