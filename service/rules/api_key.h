#pragma once

#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "service/base/digest.h"

// One API key has many spellings: "k", "Bearer k", "token  k", Basic credentials. This file is the
// only place that knows them, so that every API, command and rule file agrees.
namespace penstock {

struct SentKey {
  // The key without its scheme. For Basic, the decoded "user:password".
  std::string_view bare;
  // For Basic, the user name. It is the key if the operator has named such a key.
  std::string_view basic_user;
  // Whether the text is several different headers, joined by commas.
  bool ambiguous = false;
};

// Takes apart a key as a client sent it. `from_header` means that a proxy may have joined several
// headers. The result points into `text` or `buffer`.
SentKey ReadSentKey(std::string_view text, bool from_header, std::string& buffer);

// Returns what follows "Bearer", or else all of `text`. The first release read headers this way,
// and the digests that it stored cannot be spelt anew.
std::string_view WithoutBearer(std::string_view text);

using KeyDigests = absl::InlinedVector<Digest, 4>;

// Appends the digests under which the first release may have stored `text`, if they are not `bare`.
void AppendOlderDigests(std::string_view text, std::string_view bare, KeyDigests& digests);

// The rest is for keys that an operator writes, which may also be "sha256:<hex>". Never use it on
// what a client sends, or a digest would serve as its key.

bool IsKeyDigest(std::string_view text);

// Returns the digest of the bare key.
absl::StatusOr<Digest> ParseKey(std::string_view text);

// Returns every digest that `text` may stand for, in the order in which a policy tries them.
KeyDigests PossibleDigests(std::string_view text);

}  // namespace penstock
