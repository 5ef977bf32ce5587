#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "service/rules/call.h"

namespace penstock {

// Makes a descriptor of a call, as a route's rate-limit actions do in Envoy.
class DescriptorTemplate {
 public:
  // "remote_address={ip},generic_key=checkout". In braces stands `key`, `ip`, `method`, `path` or
  // the name of a custom attribute.
  static absl::StatusOr<DescriptorTemplate> Parse(std::string_view text);

  // The custom attributes that it reads.
  std::vector<std::string> attributes() const;

  // Replaces `entries`, which then point into this and `call`. False if the call lacks a value, in
  // which case Envoy would send no descriptor.
  bool Fill(const Call& call, std::vector<Attribute>& entries) const;

 private:
  struct Entry {
    std::string name;
    // The value itself, or what stood in braces.
    std::string text;
    bool is_literal = true;
    std::string_view Call::* field = nullptr;
  };

  std::vector<Entry> entries_;
};

}  // namespace penstock
