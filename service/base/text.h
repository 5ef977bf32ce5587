#pragma once

#include <string>
#include <string_view>

namespace penstock {

// Each function takes any bytes, and puts U+FFFD in place of those that are not UTF-8.

// Returns a JSON string, with its quotes.
std::string JsonString(std::string_view text);

// Returns one line, in which control characters are spelt as in JSON.
std::string OneLine(std::string_view text);

std::string ValidUtf8(std::string_view text);

bool IsJson(std::string_view text);

}  // namespace penstock
