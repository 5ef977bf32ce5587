#include "service/rules/spec/diagnostics.h"

#include "absl/strings/str_cat.h"
#include "service/rules/spelling.h"

namespace penstock {

void Diagnostics::Fail(uint32_t line, std::string_view cause) {
  if (ok()) status_ = absl::InvalidArgumentError(absl::StrCat(origin_, ":", line, ": ", cause));
}

void Diagnostics::Warn(uint32_t line, std::string_view cause) {
  constexpr size_t kMostWarnings = 100;
  if (warnings_.size() >= kMostWarnings) return;
  warnings_.push_back(absl::StrCat(origin_, ":", line, ": ", cause));
}

void Diagnostics::FailUnknown(const Text& word, std::string_view what,
                              std::span<const std::string_view> valid, Secrecy secrecy) {
  if (!ok()) return;
  const bool hide = secrecy == Secrecy::kMayBeKey && !NearestSpelling(word.text, valid);
  Fail(word.line, absl::StrCat("unknown ", what, " ",
                               hide ? "(not shown, in case it is an API key)" : Quoted(word.text),
                               SpellingHint(word.text, valid)));
}

}  // namespace penstock
