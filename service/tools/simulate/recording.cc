#include "service/tools/simulate/recording.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <span>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "service/algorithms/limit.h"
#include "service/rules/spelling.h"
#include "service/tools/simulate/reorder_buffer.h"
#include "service/tools/simulate/rows.h"

namespace penstock {
namespace {

// A proxy adds the address that it saw to the end of X-Forwarded-For; a client wrote the others.
std::string_view LastAddress(std::string_view list) {
  return absl::StripLeadingAsciiWhitespace(list.substr(list.rfind(',') + 1));
}

std::string_view WithoutOrigin(std::string_view target) {
  if (target.starts_with('/')) return target;
  const size_t scheme = target.find("://");
  if (scheme == std::string_view::npos) return target;
  const size_t path = target.find('/', scheme + 3);
  return path == std::string_view::npos ? "/" : target.substr(path);
}

// "GET /v1/links", with or without the method before it and "HTTP/1.1" after it.
void SplitEndpoint(std::string_view endpoint, Call& call) {
  if (const size_t space = endpoint.rfind(' ');
      space != std::string_view::npos && endpoint.substr(space).starts_with(" HTTP/")) {
    endpoint = endpoint.substr(0, space);
  }
  if (const size_t space = endpoint.starts_with('/') ? std::string_view::npos : endpoint.find(' ');
      space != std::string_view::npos) {
    call.method = endpoint.substr(0, space);
    endpoint = absl::StripLeadingAsciiWhitespace(endpoint.substr(space));
  }
  call.path = endpoint;
}

// Makes requests of rows.
class RowMapper {
 public:
  RowMapper(ColumnMap map, TimeFormat time_format) : map_(std::move(map)), times_(time_format) {}

  // `request` lasts until the next call, and no longer than `cells`.
  absl::Status Map(std::span<const std::string_view> cells, Request& request) {
    const auto cell = [&](Part part) {
      const std::optional<size_t> column = map_.column(part);
      return column ? cells[*column] : std::string_view();
    };
    const absl::StatusOr<Micros> at = times_.Parse(WithDate(cell(Part::kDate), cell(Part::kTime)));
    if (!at.ok()) return at.status();
    request = {.at = *at, .call = {.key = cell(Part::kKey), .ip = LastAddress(cell(Part::kIp))}};

    Call& call = request.call;
    SplitEndpoint(cell(Part::kEndpoint), call);
    if (!cell(Part::kMethod).empty()) call.method = cell(Part::kMethod);
    if (!cell(Part::kPath).empty()) call.path = cell(Part::kPath);
    call.path = WithoutOrigin(call.path);
    if (!call.path.empty() && !call.path.starts_with('/')) {
      return absl::InvalidArgumentError("the request has no path that begins with a slash");
    }

    attributes_.clear();
    for (const ColumnMap::Custom& custom : map_.custom) {
      attributes_.push_back({.name = custom.name, .value = cells[custom.column]});
    }
    call.attributes = attributes_;
    request.status = ReadStatus(cell(Part::kStatus));
    absl::Status status = ReadCost(cell(Part::kCost), request);
    status.Update(ReadDuration(cell(Part::kDuration), request));
    return status;
  }

 private:
  // A time that is too short to have a date of its own takes the one beside it.
  std::string_view WithDate(std::string_view date, std::string_view time) {
    constexpr size_t kHourDigits = 2;
    if (date.empty() || time.find(':') > kHourDigits) return time;
    joined_.assign(date).append(" ").append(time);
    return joined_;
  }

  static absl::Status ReadCost(std::string_view text, Request& request) {
    if (text.empty()) return absl::OkStatus();
    request.has_own_cost = true;
    // "2.0" is two, but "2.000" might be two thousand.
    std::string_view digits = text;
    if (!absl::ConsumeSuffix(&digits, ".00")) absl::ConsumeSuffix(&digits, ".0");
    if (absl::SimpleAtoi(digits, &request.cost) && request.cost >= 0) return absl::OkStatus();
    // Spreadsheets write large numbers as "1.5E+06".
    if (double number = 0;
        absl::StrContainsIgnoreCase(text, 'e') && absl::SimpleAtod(text, &number) && number >= 0 &&
        number <= static_cast<double>(kMaxCost) && number == std::floor(number)) {
      request.cost = static_cast<int64_t>(number);
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(
        absl::StrCat("the cost ", Quoted(text), " is not a whole number in plain digits"));
  }

  static absl::Status ReadDuration(std::string_view text, Request& request) {
    if (text.empty()) return absl::OkStatus();
    double millis = 0;
    if (!absl::SimpleAtod(text, &millis) || !(millis >= 0)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the duration ", Quoted(text), " is not a number of milliseconds"));
    }
    request.duration = Micros(
        static_cast<int64_t>(std::min(millis * 1000, static_cast<double>(kMaxPeriod.count()))));
    return absl::OkStatus();
  }

  ColumnMap map_;
  TimeParser times_;
  std::string joined_;
  std::vector<Attribute> attributes_;
};

absl::StatusOr<std::unique_ptr<Rows>> Recognise(TextInput& input, const RecordingOptions& options,
                                                RecordingSummary& summary) {
  using enum InputFormat;
  if (!input.status().ok()) return input.status();
  if (input.Peek().empty()) return absl::InvalidArgumentError("it is empty");
  const auto rank = [&options](const std::vector<std::string>& columns) {
    return ColumnMap::Rank(columns, options.columns);
  };
  for (const InputFormat format : {kNginx, kEnvoy, kCsv}) {
    const bool named = options.format == format;
    if (!named && options.format != kAuto) continue;
    std::unique_ptr<Rows> rows = format == kCsv     ? OpenCsv(input, rank)
                                 : format == kNginx ? OpenNginxLog(input, named)
                                                    : OpenEnvoyLog(input, named);
    if (rows == nullptr) continue;
    summary.format = format;
    summary.header_line = input.line() - 1;
    return rows;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      options.format == kCsv ? "it has no header"
                             : "it is not an nginx or Envoy access log, nor a CSV with a header",
      " that names a time column\n"
      "A CSV begins like 'time,key,ip,endpoint'. Name another column with --map time=COLUMN."));
}

}  // namespace

absl::StatusOr<RecordingSummary> PlayRecording(
    ByteSource& source, const RecordingOptions& options,
    absl::FunctionRef<void(const Request&)> play,
    absl::FunctionRef<void(int64_t line, std::string_view cause)> unreadable) {
  TextInput input(source);
  RecordingSummary summary;
  const absl::StatusOr<std::unique_ptr<Rows>> rows = Recognise(input, options, summary);
  if (!rows.ok()) return rows.status();
  absl::StatusOr<ColumnMap> map =
      ColumnMap::Make((*rows)->columns(), options.columns, summary.format == InputFormat::kCsv);
  if (!map.ok()) return map.status();
  summary.columns = map->summary;
  RowMapper mapper(*std::move(map), options.time_format);

  Micros now{};
  const auto play_in_order = [&](Request& request) {
    if (request.at < now) summary.late.Add(request.line);
    now = request.at = std::max(now, request.at);
    play(request);
  };
  ReorderBuffer buffer(options.reorder_lines, play_in_order);

  std::vector<std::string_view> cells;
  Request request;
  while (!input.Peek().empty()) {
    const int64_t line = input.line();
    absl::Status status = (*rows)->Next(cells);
    if (status.ok() && cells.empty()) continue;
    if (status.ok()) status = mapper.Map(cells, request);
    if (status.ok()) {
      request.line = line;
      if (!request.call.ip.empty() && !IsAddress(request.call.ip)) summary.odd_addresses.Add(line);
      buffer.Push(request);
    } else if (options.strict || absl::IsFailedPrecondition(status)) {
      return absl::Status(status.code(), absl::StrCat("line ", line, ": ", status.message()));
    } else {
      summary.unreadable.Add(line);
      unreadable(line, status.message());
    }
  }
  if (!input.status().ok()) return input.status();
  buffer.Flush();
  summary.lines = input.line() - 1;
  return summary;
}

}  // namespace penstock
