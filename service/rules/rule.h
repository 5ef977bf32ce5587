#pragma once

#include <cstdint>
#include <string>

namespace penstock {

// What a policy's rule and a descriptor file's limit have in common.
struct Rule {
  // Whose each of its buckets is, from the widest to the narrowest. kValue is an
  // address, a custom attribute or a descriptor.
  enum class Owner : uint8_t { kEveryone, kWorkspace, kKey, kValue };

  // Derived from the domain and the rule's name or place in the tree alone, so
  // that it survives edits, reloads and restarts, and agrees across instances.
  uint64_t id = 0;
  // Never empty. For a descriptor file: the limit's `name`, or else its path.
  std::string name;
  std::string error;
  std::string message;
  // The JSON refusal, lacking `retry_after_seconds` and the closing brace.
  std::string refusal_prefix;
  // Empty unless the rule is a meter.
  std::string meter;
  bool count_refused = false;
  bool shadow = false;
  // `scope: local`.
  bool local = false;
  Owner owner = Owner::kValue;
  // Policies only: a rate `per: [key]` with no conditions, which counts all of a key's calls.
  bool whole_key = false;
  // Policies only: whether it counts by key or workspace, in only a few buckets for each.
  bool per_caller = false;

  // Gives an empty `error` and `message` their defaults, and sets `refusal_prefix`.
  void CompleteRefusal();
};

}  // namespace penstock
