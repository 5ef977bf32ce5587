#include "service/base/text.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"

namespace penstock {

std::string JsonString(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string OneLine(std::string_view text) {
  const std::string quoted = JsonString(text);
  return absl::StrReplaceAll(std::string_view(quoted).substr(1, quoted.size() - 2),
                             {{R"(\\)", R"(\)"}, {R"(\")", R"(")"}});
}

std::string ValidUtf8(std::string_view text) {
  if (std::ranges::all_of(text, absl::ascii_isascii)) return std::string(text);
  return nlohmann::json::parse(JsonString(text)).get<std::string>();
}

bool IsJson(std::string_view text) { return nlohmann::json::accept(text); }

}  // namespace penstock
