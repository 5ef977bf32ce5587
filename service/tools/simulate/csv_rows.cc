#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "service/tools/simulate/rows.h"

namespace penstock {
namespace {

constexpr std::string_view kSeparators = ",;\t|";
constexpr int kLinesToSearchForHeader = 50;
constexpr size_t kMaxColumns = 256;

// Spreadsheets leave no-break spaces beside pasted text.
std::string_view Trim(std::string_view cell) {
  do {
    cell = absl::StripAsciiWhitespace(cell);
  } while (absl::ConsumePrefix(&cell, "\u00A0") || absl::ConsumeSuffix(&cell, "\u00A0"));
  return cell;
}

int64_t CountLineEnds(std::string_view text) {
  int64_t count = 0;
  for (size_t size = LineSize(text); size < text.size(); size = LineSize(text)) {
    text.remove_prefix(size + (text.substr(size).starts_with("\r\n") ? 2 : 1));
    ++count;
  }
  return count;
}

// Splits records as RFC 4180 has them, and overlooks spaces around a cell.
class Splitter {
 public:
  explicit Splitter(char separator) : separator_(separator) {
    unquoted_.reserve(TextInput::kMaxRecordBytes + 1);
  }

  // Returns the size of the record that begins `text`, or nothing if its quotes do not pair.
  std::optional<size_t> Split(std::string_view text, std::vector<std::string_view>& cells) {
    cells.clear();
    unquoted_.clear();
    size_t line_end = LineSize(text);
    for (size_t at = 0;; ++at) {
      at = SkipSpaces(text, at);
      if (at < line_end && text[at] == '"') {
        if (!ReadQuoted(text, at, cells)) return std::nullopt;
        at = SkipSpaces(text, at);
        if (at > line_end) line_end = at + LineSize(text.substr(at));
        if (at < line_end && text[at] != separator_) return std::nullopt;
      } else {
        const size_t end = std::min(text.substr(0, line_end).find(separator_, at), line_end);
        cells.push_back(Trim(text.substr(at, end - at)));
        at = end;
      }
      if (at == line_end) return at;
    }
  }

  // Whether the last record had quoted text, without which it is one line.
  bool has_quotes() const { return !unquoted_.empty(); }

 private:
  static size_t SkipSpaces(std::string_view text, size_t at) {
    while (at < text.size() && text[at] == ' ') ++at;
    return at;
  }

  // Moves `at` from the opening quote to just past the closing one.
  bool ReadQuoted(std::string_view text, size_t& at, std::vector<std::string_view>& cells) {
    const size_t start = unquoted_.size();
    while (true) {
      const size_t quote = text.find('"', at + 1);
      if (quote == std::string_view::npos) return false;
      unquoted_.append(text.substr(at + 1, quote - at - 1));
      at = quote + 1;
      if (at == text.size() || text[at] != '"') break;
      unquoted_.push_back('"');
    }
    cells.push_back(Trim(std::string_view(unquoted_).substr(start)));
    return true;
  }

  char separator_;
  // The text of a record's quoted cells. It never outgrows its reserve, so views into it hold.
  std::string unquoted_;
};

class CsvRows final : public Rows {
 public:
  CsvRows(TextInput& input, char separator, std::vector<std::string> columns)
      : input_(input), splitter_(separator), columns_(std::move(columns)) {}

  const std::vector<std::string>& columns() const override { return columns_; }

  absl::Status Next(std::vector<std::string_view>& cells) override {
    const std::string_view text = input_.Peek();
    const std::optional<size_t> size = splitter_.Split(text, cells);
    absl::Status status;
    if (!size) {
      status = absl::InvalidArgumentError("a quoted cell does not end where it should");
    } else if (*size > TextInput::kMaxRecordBytes) {
      status = RecordTooLong();
    } else {
      status = FitToColumns(cells);
    }
    if (status.ok()) {
      input_.SkipLine(*size, splitter_.has_quotes() ? CountLineEnds(text.substr(0, *size)) : 0);
    } else {
      input_.SkipLine();
    }
    return status;
  }

 private:
  absl::Status FitToColumns(std::vector<std::string_view>& cells) const {
    const size_t written = cells.size();
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
    if (cells.empty()) return absl::OkStatus();
    if (written < columns_.size() || cells.size() > columns_.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the header has ", columns_.size(), " cells, but this row has ", written));
    }
    cells.resize(columns_.size());
    return absl::OkStatus();
  }

  TextInput& input_;
  Splitter splitter_;
  std::vector<std::string> columns_;
};

}  // namespace

std::unique_ptr<Rows> OpenCsv(TextInput& input,
                              absl::FunctionRef<int(const std::vector<std::string>&)> rank) {
  struct Header {
    int rank = 0;
    size_t end = 0;
    char separator = 0;
    std::vector<std::string> columns;
  } best;

  const std::string_view text = input.Peek();
  std::vector<std::string_view> cells;
  for (const char separator : kSeparators) {
    Splitter splitter(separator);
    size_t at = 0;
    for (int lines = 0; lines < kLinesToSearchForHeader && at < text.size(); ++lines) {
      const std::string_view line = text.substr(at, LineSize(text.substr(at)));
      if (splitter.Split(line, cells) && cells.size() <= kMaxColumns) {
        while (!cells.empty() && cells.back().empty()) cells.pop_back();
        std::vector<std::string> columns(cells.begin(), cells.end());
        if (const int score = rank(columns); score > best.rank) {
          best = {score, at + line.size(), separator, std::move(columns)};
        }
      }
      at = text.find_first_not_of("\r\n", at + line.size());
    }
  }
  if (best.rank == 0) return nullptr;
  input.SkipLine(best.end, CountLineEnds(text.substr(0, best.end)));
  return std::make_unique<CsvRows>(input, best.separator, std::move(best.columns));
}

}  // namespace penstock
