#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/log/check.h"
#include "service/tools/simulate/recording.h"
#include "tests/tools/simulate/text_source.h"

namespace penstock {
namespace {

// Whatever the input, time never goes back and no line is counted twice.
void Read(std::string_view text, const RecordingOptions& options) {
  TextSource source(text);
  Micros latest{};
  int64_t lines = 0;
  const absl::StatusOr<RecordingSummary> summary = PlayRecording(
      source, options,
      [&](const Request& request) {
        CHECK(request.at >= latest && request.cost >= 0);
        CHECK(request.call.path.empty() || request.call.path.starts_with('/'));
        latest = request.at;
        ++lines;
      },
      [&](int64_t /*line*/, std::string_view /*cause*/) { ++lines; });
  if (summary.ok()) CHECK(lines <= summary->lines);
}

}  // namespace
}  // namespace penstock

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr size_t kTimeFormats = 6;
  penstock::Read(
      {reinterpret_cast<const char*>(data), size},
      {.time_format = static_cast<penstock::TimeFormat>(size % kTimeFormats), .reorder_lines = 3});
  return 0;
}
