#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

struct redisReply;

namespace penstock {

// Readers for a store's replies. Each accepts a reply of any type.

// Returns the text of a string, status or error reply, or an empty string.
std::string_view TextOf(const redisReply& reply);

// Returns the whole number in a reply, or nothing if it holds none. Stores differ in how they send
// a script's numbers: as an integer, as a double or as decimal text.
std::optional<int64_t> IntegerOf(const redisReply& reply);

// Returns the elements of an array reply, or an empty span.
std::span<const redisReply* const> ElementsOf(const redisReply& reply);

bool IsError(const redisReply& reply);

// Whether an error's text is a cluster's MOVED or ASK.
bool IsRedirect(std::string_view error);

}  // namespace penstock
