#include "service/rules/match/wildcards.h"

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_split.h"

namespace penstock {

bool MatchesWildcard(std::string_view pattern, std::string_view text) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  text.remove_prefix(star);
  pattern.remove_prefix(star + 1);
  while ((star = pattern.find('*')) != std::string_view::npos) {
    const size_t at = text.find(pattern.substr(0, star));
    if (at == std::string_view::npos) return false;
    text.remove_prefix(at + star);
    pattern.remove_prefix(star + 1);
  }
  return text.ends_with(pattern);
}

void Wildcards::Add(std::string_view pattern, uint32_t id) {
  patterns_.push_back({.text = std::string(pattern), .id = id});
}

void Wildcards::BuildIndex() {
  constexpr size_t kMostTried = 4;
  if (patterns_.size() <= kMostTried) return;

  using Part = std::pair<Place, std::string_view>;
  const auto parts_of = [](const Pattern& pattern) {
    const std::vector<std::string_view> texts = absl::StrSplit(pattern.text, '*');
    // The ends come first, being cheaper to look for.
    std::vector<Part> parts = {{kStart, texts.front()}, {kEnd, texts.back()}};
    for (size_t i = 1; i + 1 < texts.size(); ++i) {
      if (!texts[i].empty()) parts.emplace_back(kMiddle, texts[i]);
    }
    return parts;
  };
  absl::flat_hash_map<Part, size_t> uses;
  for (const Pattern& pattern : patterns_) {
    for (const Part& part : parts_of(pattern)) ++uses[part];
  }

  index_.resize(kPlaces);
  for (uint32_t i = 0; i < patterns_.size(); ++i) {
    const auto [place, text] = std::ranges::min(parts_of(patterns_[i]), {}, [&](const Part& part) {
      return std::pair(part.second.empty(), uses.at(part));
    });
    Parts& parts = index_[place];
    parts.patterns[text].push_back(i);
    const auto length = std::ranges::lower_bound(parts.lengths, text.size());
    if (length == parts.lengths.end() || *length != text.size()) {
      parts.lengths.insert(length, text.size());
    }
    if (!text.empty()) parts.first_bytes.set(static_cast<unsigned char>(text.front()));
  }
}

void Wildcards::Find(std::string_view text, absl::FunctionRef<void(uint32_t)> found) const {
  const auto attempt = [&](const Pattern& pattern) {
    if (MatchesWildcard(pattern.text, text)) found(pattern.id);
  };
  if (index_.empty()) {
    std::ranges::for_each(patterns_, attempt);
    return;
  }
  // A part that recurs in the text must not have its patterns tried again.
  absl::InlinedVector<const void*, 8> tried;
  const auto look = [&](Place place, std::string_view within) {
    const Parts& parts = index_[place];
    for (const size_t length : parts.lengths) {
      if (length > within.size()) break;
      const auto part =
          parts.patterns.find(within.substr(place == kEnd ? within.size() - length : 0, length));
      if (part == parts.patterns.end() || std::ranges::count(tried, &*part) > 0) continue;
      tried.push_back(&*part);
      for (const uint32_t pattern : part->second) attempt(patterns_[pattern]);
    }
  };
  look(kStart, text);
  look(kEnd, text);
  if (index_[kMiddle].patterns.empty()) return;
  for (size_t at = 0; at < text.size(); ++at) {
    if (index_[kMiddle].first_bytes[static_cast<unsigned char>(text[at])]) {
      look(kMiddle, text.substr(at));
    }
  }
}

}  // namespace penstock
