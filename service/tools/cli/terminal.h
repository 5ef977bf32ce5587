#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "service/base/time.h"

namespace penstock {

// `text` as one line that a terminal only displays. Control characters, those that reorder text,
// and bytes that are not UTF-8 become \xNN. Everything that came from a user goes through this.
std::string Printable(std::string_view text);

// "1,200".
std::string Grouped(int64_t number);

// "1 rule", "1,200 rules".
std::string Counted(int64_t number, std::string_view noun);

// "4.2%" of a part in its whole. Only none is "0%", and only all is "100%".
std::string Percent(int64_t part, int64_t whole);

// To the millisecond, or finer if short: "250ms", "1.3s", "2m 10s", "1d 12h". Or "never".
std::string FormatSpan(Micros span);

// "2027-01-01 00:00:59", in UTC.
std::string Timestamp(Micros wall);

enum class Tone : uint8_t { kPlain, kStrong, kFaint, kGood, kWarning, kBad };

// Colours `text` if standard output is a terminal and NO_COLOR is not set.
std::string Paint(Tone tone, std::string_view text);

// The columns of the terminal, or 80 if standard output is none.
size_t TerminalWidth();

// Each writes its text as it is.
void Print(std::string_view text);
void PrintToStderr(std::string_view text);

// Rows in aligned columns, indented by two spaces. It makes its cells Printable.
class Table {
 public:
  enum class Align : uint8_t { kLeft, kRight };
  struct Column {
    std::string title;
    Align align = Align::kLeft;
  };

  // With no titles, there is no row of them. Columns that are not given align left.
  explicit Table(std::vector<Column> columns = {});

  void Add(const std::vector<std::string>& cells, Tone tone = Tone::kPlain);

  std::string Render() const;

 private:
  struct Row {
    std::vector<std::string> cells;
    Tone tone;
  };

  std::vector<Column> columns_;
  std::vector<Row> rows_;
};

}  // namespace penstock
