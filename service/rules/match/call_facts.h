#pragma once

#include <array>
#include <bitset>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "service/rules/address.h"
#include "service/rules/call.h"
#include "service/rules/match/conditions.h"

namespace penstock {

// What a policy can learn about one call. Each fact is worked out once, and only if a rule asks for
// it. The constructor's arguments must outlive the object.
class CallFacts {
 public:
  // Buffers that are reused from call to call, so that matching does not allocate.
  struct Scratch {
    std::array<std::vector<Term>, kConditionKinds> terms;
    std::string path;
    std::string first_reading;
    std::string other_reading;
    std::vector<Term> exact_terms;
    std::string method;
    std::string query_text;
  };

  CallFacts(const Vocabulary& vocabulary, const Call& call, const Caller& caller, Scratch& scratch)
      : vocabulary_(vocabulary), call_(call), caller_(caller), scratch_(scratch) {}

  const Call& call() const { return call_; }
  const Caller& caller() const { return caller_; }

  // Returns the call's terms of one kind. Endpoints come most specific first.
  std::span<const Term> Terms(ConditionKind kind) {
    const auto index = static_cast<size_t>(kind);
    if (!collected_[index]) Collect(kind);
    return scratch_.terms[index];
  }

  // Returns the first condition that holds on no reading of the call, or null.
  const Condition* FirstUnmet(std::span<const Condition> when);

  // Whether there are conditions and all of them hold. They must hold on every reading of the path
  // and for every occurrence of a parameter, so that an ambiguous call is never exempt.
  bool Exempts(std::span<const Condition> unless);

  // Whether the condition holds however the call is read.
  bool MustHold(const Condition& condition);

  // Visits the endpoint terms of each reading of the path, as sent and in lower case.
  void ForEachEndpointReading(absl::FunctionRef<void(std::span<const Term>)> visit);

  // Returns the first of the call's terms that the condition has, or zero.
  Term FirstTerm(const Condition& condition);

  // Returns the client's address, or nothing if `ip` is missing or is not an address.
  const std::optional<Address>& address();

  // Returns the path that picks the bucket, which is the same for every spelling that some server
  // routes alike. Empty if the call has none.
  std::string_view path();

  // Returns the method in upper case.
  std::string_view method();

  // Returns the digest that stands for an endpoint's term in a bucket's id.
  const Digest& TemplateId(Term term) const {
    const Vocabulary::Meaning& meaning = vocabulary_.meanings[term];
    return as_released_ ? meaning.released_endpoint : meaning.endpoint;
  }

  // Makes address, path and TemplateId return what they did in the first release.
  void ReadAsReleased();

 private:
  template <typename Visit>
  void ForEachReading(bool lower_case, Visit visit);
  void Collect(ConditionKind kind);
  void CollectWord(ConditionKind kind, std::string_view word);
  void CollectAttributes(std::vector<Term>& terms) const;
  void CollectQuery(std::vector<Term>& terms);

  const Vocabulary& vocabulary_;
  const Call& call_;
  const Caller& caller_;
  Scratch& scratch_;

  std::bitset<kConditionKinds> collected_;
  bool as_released_ = false;
  bool address_parsed_ = false;
  bool query_has_fragment_ = false;
  std::optional<Address> address_;
  std::string_view path_;
};

}  // namespace penstock
