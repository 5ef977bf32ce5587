#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace penstock {

// Returns how many bytes must be added, dropped, changed or swapped with a neighbour to turn one
// word into the other. Ignores letter case.
size_t EditDistance(std::string_view from, std::string_view to);

// Returns the candidate that `word` most resembles, if `word` could be a misspelling of it.
std::optional<std::string_view> NearestSpelling(std::string_view word,
                                                std::span<const std::string_view> candidates);

// Returns the end of a message about an unknown word: "; did you mean 'x'?", or else the first few
// candidates.
std::string SpellingHint(std::string_view word, std::span<const std::string_view> candidates);

// Prepares a user's text for a one-line message: in quotes, escaped to be UTF-8, and cut if long.
std::string Quoted(std::string_view text);

}  // namespace penstock
