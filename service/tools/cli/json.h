#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "service/base/time.h"

namespace google::protobuf {
class Message;
}

namespace penstock {

// A file that builds one includes <nlohmann/json.hpp> itself.
using Json = nlohmann::ordered_json;

// A number of seconds, or null for kNever.
Json Seconds(Micros span);

// Each prints one document to standard output. It is all ASCII, so that it is safe on a terminal,
// and bytes that are not UTF-8 become U+FFFD.
void PrintJson(const Json& json);
// Fields have their names in the .proto file, and zeros are not left out.
void PrintMessageAsJson(const google::protobuf::Message& message);
// {"error": {"code": ..., "message": ...}}
void PrintJsonError(std::string_view code, std::string_view message);

}  // namespace penstock
