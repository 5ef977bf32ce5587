#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "service/base/digest.h"
#include "service/rules/address.h"
#include "service/rules/match/endpoints.h"

// Each distinct thing that a policy's conditions name (a template, a network, a
// parameter's value, a plan) is a numbered term. A call is looked up once to find
// its few terms, however many the policy has, and a condition is a set of terms.
namespace penstock {

using Term = uint32_t;

// What a condition is about, from the fastest to look up to the slowest.
enum class ConditionKind : uint8_t {
  kListed,
  kPlan,
  kKey,
  kWorkspace,
  kMethod,
  kAttribute,
  kEndpoint,
  kIp,
  kQuery,
};
inline constexpr size_t kConditionKinds = static_cast<size_t>(ConditionKind::kQuery) + 1;

// A condition holds for a call that has any of its terms.
struct Condition {
  ConditionKind kind = ConditionKind::kListed;
  // The terms, in ascending order.
  absl::InlinedVector<Term, 4> terms;
  // For a query parameter or a custom attribute, its Values::present.
  Term name = 0;
  // For people: "endpoint is GET /v1/links". It has no API key.
  std::string text;
};

// The terms of one query parameter or custom attribute.
struct Values {
  // The term of every call that has this name.
  Term present = 0;
  // The term of a call whose value is not in `terms`.
  Term other = 0;
  absl::flat_hash_map<std::string, Term> terms;
};

// Every term of a policy.
struct Vocabulary {
  struct Meaning {
    // For a value of a parameter or an attribute, its Values::present.
    Term name = 0;
    // For an endpoint, the digest of its canonical template in lower case.
    Digest endpoint;
    // The digest that the first release had in place of `endpoint`.
    Digest released_endpoint;
  };

  // Indexed by term. Term zero means no term.
  std::vector<Meaning> meanings = std::vector<Meaning>(1);

  // The terms that are compared as text, indexed by kind. Endpoints are here too, in canonical
  // form, but calls are looked up in `endpoints`.
  std::array<absl::flat_hash_map<std::string, Term>, kConditionKinds> words;
  absl::flat_hash_map<Digest, Term> keys;
  absl::flat_hash_map<std::string, Values> attributes;
  absl::flat_hash_map<std::string, Values> parameters;
  // The templates in lower case, for `when`.
  EndpointIndex endpoints;
  // The templates as written, for `unless`. Under `ignore_path_case` they too are in lower case.
  EndpointIndex exact_endpoints;
  absl::btree_map<Network, Term> network_terms;
  NetworkIndex networks;
  std::vector<Network> nat64_prefixes = {kWellKnownNat64Prefix};
  bool ignore_path_case = false;

  // Gives `term` a new number if it has none, and returns it.
  Term Define(Term& term, Meaning meaning) {
    if (term == 0) {
      term = static_cast<Term>(meanings.size());
      meanings.push_back(meaning);
    }
    return term;
  }
};

}  // namespace penstock
