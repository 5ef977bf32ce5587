#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "service/tools/simulate/rows.h"

namespace penstock {
namespace {

// Fields that a log has after its standard ones, such as a header with the API key.
constexpr size_t kExtraFields = 4;

struct Layout {
  std::string_view name;
  // What opens each field that a line must have: a bracket, a quote, or '.' for a bare word.
  std::string_view shape;
  std::array<std::string_view, 13> columns;
};

constexpr Layout kNginx = {.name = "nginx's combined format",
                           .shape = R"(...["..)",
                           .columns = {"remote_addr", "ident", "remote_user", "time_local",
                                       "request", "status", "bytes_sent", "referer", "user_agent"}};

constexpr Layout kEnvoy = {
    .name = "Envoy's default format",
    .shape = R"(["......""""")",
    .columns = {"start_time", "request", "status", "flags", "bytes_received", "bytes_sent",
                "duration_ms", "upstream_ms", "x_forwarded_for", "user_agent", "request_id",
                "authority", "upstream_host"}};

// Envoy escapes no quote in a header, so a field ends only at one that a space follows.
size_t FindClosing(std::string_view text, char closing) {
  size_t at = text.find(closing, 1);
  while (at < text.size() - 1 && text[at + 1] != ' ') at = text.find(closing, at + 1);
  return at;
}

// Fills `cells`, whose size is the most fields to read. False unless `line` has the layout.
bool Split(const Layout& layout, std::string_view line, std::vector<std::string_view>& cells) {
  size_t count = 0;
  for (; !line.empty() && count < cells.size(); ++count) {
    const char opening = line[0] == '[' || line[0] == '"' ? line[0] : '.';
    if (count < layout.shape.size() && opening != layout.shape[count]) return false;
    std::string_view field;
    if (opening == '.') {
      field = line.substr(0, line.find(' '));
      line.remove_prefix(field.size());
    } else {
      const size_t end = FindClosing(line, opening == '[' ? ']' : '"');
      if (end == std::string_view::npos) return false;
      field = line.substr(1, end - 1);
      line.remove_prefix(end + 1);
    }
    cells[count] = field == "-" ? std::string_view() : field;
    while (line.starts_with(' ')) line.remove_prefix(1);
  }
  return count >= layout.shape.size();
}

class LogRows final : public Rows {
 public:
  LogRows(const Layout& layout, TextInput& input) : layout_(layout), input_(input) {
    for (const std::string_view column : layout.columns) {
      if (!column.empty()) columns_.emplace_back(column);
    }
    for (size_t i = 1; i <= kExtraFields; ++i) columns_.push_back(absl::StrCat("extra", i));
  }

  const std::vector<std::string>& columns() const override { return columns_; }

  absl::Status Next(std::vector<std::string_view>& cells) override {
    const std::string_view text = input_.Peek();
    const size_t size = LineSize(text);
    input_.SkipLine(size);
    if (size > TextInput::kMaxRecordBytes) return RecordTooLong();
    const std::string_view line = absl::StripAsciiWhitespace(text.substr(0, size));
    cells.assign(line.empty() ? 0 : columns_.size(), {});
    if (line.empty() || Split(layout_, line, cells)) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("the line is not in ", layout_.name));
  }

 private:
  const Layout& layout_;
  TextInput& input_;
  std::vector<std::string> columns_;
};

std::unique_ptr<Rows> Open(const Layout& layout, TextInput& input, bool insist) {
  std::string_view text = input.Peek();
  std::vector<std::string_view> cells(layout.shape.size());
  // Through all that is in view, because Envoy's own log may share the file and come first.
  while (!insist &&
         !Split(layout, absl::StripAsciiWhitespace(text.substr(0, LineSize(text))), cells)) {
    if (text.empty()) return nullptr;
    text.remove_prefix(std::min(LineSize(text) + 1, text.size()));
  }
  return std::make_unique<LogRows>(layout, input);
}

}  // namespace

std::unique_ptr<Rows> OpenNginxLog(TextInput& input, bool insist) {
  return Open(kNginx, input, insist);
}

std::unique_ptr<Rows> OpenEnvoyLog(TextInput& input, bool insist) {
  return Open(kEnvoy, input, insist);
}

}  // namespace penstock
