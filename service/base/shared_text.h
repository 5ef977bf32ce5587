#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace penstock {

// Immutable bytes whose copies share one buffer. Any thread may use a copy of its own.
class SharedText {
 public:
  // NOLINTBEGIN(google-explicit-constructor): it stands in for a string.
  SharedText(std::string text) : text_(std::make_shared<const std::string>(std::move(text))) {}
  SharedText(const char* text) : SharedText(std::string(text)) {}
  operator std::string_view() const { return *text_; }
  // NOLINTEND(google-explicit-constructor)

  std::string_view view() const { return *text_; }

  friend bool operator==(const SharedText& a, const SharedText& b) { return a.view() == b.view(); }

 private:
  std::shared_ptr<const std::string> text_;
};

}  // namespace penstock
