#include "service/tools/cli/json.h"

#include <chrono>
#include <nlohmann/json.hpp>
#include <string>

#include "absl/status/status.h"
#include "google/protobuf/json/json.h"
#include "service/tools/cli/terminal.h"

namespace penstock {

Json Seconds(Micros span) {
  if (span == kNever) return nullptr;
  if (span % std::chrono::seconds(1) == Micros::zero()) return CeilSeconds(span);
  return std::chrono::duration<double>(span).count();
}

void PrintJson(const Json& json) {
  Print(json.dump(/*indent=*/2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n");
}

void PrintMessageAsJson(const google::protobuf::Message& message) {
  google::protobuf::json::PrintOptions options;
  options.always_print_fields_with_no_presence = true;
  options.preserve_proto_field_names = true;
  options.unquote_int64_if_possible = true;
  std::string text;
  const absl::Status status = google::protobuf::json::MessageToJsonString(message, &text, options);
  if (status.ok()) {
    PrintJson(Json::parse(text));
  } else {
    PrintJsonError(absl::StatusCodeToString(status.code()), status.message());
  }
}

void PrintJsonError(std::string_view code, std::string_view message) {
  PrintJson(Json{{"error", {{"code", code}, {"message", message}}}});
}

}  // namespace penstock
