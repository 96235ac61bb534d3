#pragma once

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <locale>
#include <map>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>

namespace pymcts {

// The settings after the colon in "gomoku:size=8,connect=5". A game reads them in its constructor.
// Mistakes throw std::invalid_argument, which reaches Python as ValueError.
class Options {
 public:
  explicit Options(std::map<std::string, std::string> given = {}) : given_(std::move(given)) {}

  int integer(const std::string& name, int fallback, int low, int high) {
    const std::string text = read(name, std::to_string(fallback));
    const char* end = text.data() + text.size();
    int value = 0;
    const auto parsed = std::from_chars(text.data(), end, value);
    if (parsed.ec != std::errc() || parsed.ptr != end || value < low || value > high) {
      throw std::invalid_argument(name + " must be a whole number from " + std::to_string(low) +
                                  " to " + std::to_string(high) + ", not '" + text + "'");
    }
    return value;
  }

  double number(const std::string& name, double fallback, int low, int high) {
    const std::string text = read(name, "");
    if (!given_.contains(name)) return fallback;
    std::istringstream stream(text);  // Apple's from_chars reads only integers.
    stream.imbue(std::locale::classic());
    double value = 0;
    if (!(stream >> value) || !stream.eof() || value < low || value > high) {
      throw std::invalid_argument(name + " must be a number from " + std::to_string(low) + " to " +
                                  std::to_string(high) + ", not '" + text + "'");
    }
    return value;
  }

  // The first choice is the default.
  std::string choice(const std::string& name, std::initializer_list<std::string> choices) {
    std::string text = read(name, *choices.begin());
    if (std::ranges::find(choices, text) == choices.end()) {
      throw std::invalid_argument(name + " must be one of " + join(choices) + ", not '" + text +
                                  "'");
    }
    return text;
  }

  std::string text(const std::string& name, const std::string& fallback) {
    return read(name, fallback);
  }

  void refuse_unread() const {
    for (const auto& [name, text] : given_) {
      if (known_.contains(name)) continue;
      throw std::invalid_argument("unknown option '" + name + "'; this game takes " +
                                  (known_.empty() ? "none" : join(known_)));
    }
  }

 private:
  std::string read(const std::string& name, const std::string& fallback) {
    known_.insert(name);
    const auto found = given_.find(name);
    return found == given_.end() ? fallback : found->second;
  }

  template <class Words>
  static std::string join(const Words& words) {
    std::string text;
    for (const std::string& word : words) text += (text.empty() ? "" : ", ") + word;
    return text;
  }

  std::map<std::string, std::string> given_;
  std::set<std::string> known_;
};

}  // namespace pymcts
