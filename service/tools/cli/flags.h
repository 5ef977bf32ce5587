#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "service/base/time.h"

namespace penstock {

// How one flag is written and explained.
struct Flag {
  // "--name" or, for a positional argument, a word in capitals.
  std::string name;
  // What help calls its value, such as "FILE". A switch has none.
  std::string value;
  std::string help;
  bool required = false;
  bool repeated = false;
  // Whether PENSTOCK_<NAME> stands in when the flag is not given.
  bool from_environment = false;
};

using NamedValue = std::pair<std::string, std::string>;

// Reads "name=value". The value may be empty or hold more equals signs.
absl::StatusOr<NamedValue> ParseNamedValue(std::string_view text);

// The flags of one command, as data: only command_line.cc includes the parser, which is slow to
// compile. Each target must outlive the parsing, and what it holds beforehand is the default.
class Flags {
 public:
  // Takes each value that was given, in order. A switch's is "true" unless one was written.
  using Reader = std::function<absl::Status(std::string_view)>;

  struct Entry {
    Flag flag;
    std::string group;
    // Empty if help shows none.
    std::string default_text;
    Reader read;
  };

  // Help lists the flags that follow under this title.
  void Group(std::string title) { group_ = std::move(title); }

  // Sets `from_environment` on every flag that follows.
  void ReadEnvironment(bool reads = true) { from_environment_ = reads; }

  void Add(Flag flag, Reader read, std::string default_text = "");

  void Switch(Flag flag, bool& target);
  void Text(Flag flag, std::string& target);
  void Texts(Flag flag, std::vector<std::string>& target);
  void NamedValues(Flag flag, std::vector<NamedValue>& target);
  // "15ms", "2s", "1h". A bare "0" too.
  void Duration(Flag flag, Micros& target);
  // "256MiB", "1G", "500MB", or bytes.
  void Size(Flag flag, size_t& target);

  // Whatever `parse`, a function from text to a StatusOr, makes of the value.
  template <typename Target, typename Parse>
  void Parsed(Flag flag, Target& target, Parse parse, std::string default_text = "") {
    Add(
        std::move(flag),
        [&target, parse](std::string_view text) -> absl::Status {
          auto parsed = parse(text);
          if (!parsed.ok()) return parsed.status();
          target = *std::move(parsed);
          return absl::OkStatus();
        },
        std::move(default_text));
  }

  // A whole number from `min` to `max`. Help shows a default that is above zero.
  template <typename Integer>
  void Number(Flag flag, Integer& target, int64_t min, int64_t max) {
    Parsed(
        std::move(flag), target,
        [min, max](std::string_view text) -> absl::StatusOr<Integer> {
          const absl::StatusOr<int64_t> number = ParseNumber(text, min, max);
          if (!number.ok()) return number.status();
          return static_cast<Integer>(*number);
        },
        target > 0 ? std::to_string(target) : "");
  }

  // One of `choices`, whose names become the flag's `value`.
  template <typename Value>
  void Choice(Flag flag, Value& target,
              const std::vector<std::pair<std::string_view, Value>>& choices) {
    std::vector<std::string_view> names;
    std::string default_text;
    for (const auto& [name, value] : choices) {
      names.push_back(name);
      if (value == target) default_text = name;
    }
    AddChoice(
        std::move(flag), std::move(names),
        [&target, choices](size_t index) { target = choices[index].second; },
        std::move(default_text));
  }

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  static absl::StatusOr<int64_t> ParseNumber(std::string_view text, int64_t min, int64_t max);

  void AddChoice(Flag flag, std::vector<std::string_view> names, std::function<void(size_t)> choose,
                 std::string default_text);

  std::vector<Entry> entries_;
  std::string group_ = "Options";
  bool from_environment_ = false;
};

}  // namespace penstock
