#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace penstock {

// How many bytes must be added, dropped, changed or swapped with a neighbour to
// make one word the other, letter case aside.
size_t EditDistance(std::string_view from, std::string_view to);

// The candidate that `word` most resembles, if it could be a misspelling of it.
std::optional<std::string_view> NearestSpelling(std::string_view word,
                                                std::span<const std::string_view> candidates);

// The end of a message about an unknown word: "; did you mean 'x'?", or else
// the first few candidates.
std::string SpellingHint(std::string_view word, std::span<const std::string_view> candidates);

// A user's text for a one-line message: in quotes, escaped to be UTF-8, and cut if long.
std::string Quoted(std::string_view text);

}  // namespace penstock
