#include "service/store/redis/reply.h"

#include <hiredis/hiredis.h>

#include <cmath>

#include "absl/strings/numbers.h"

namespace penstock {

std::string_view TextOf(const redisReply& reply) { return {reply.str, reply.len}; }

std::optional<int64_t> IntegerOf(const redisReply& reply) {
  if (reply.type == REDIS_REPLY_INTEGER) return reply.integer;
  if (int64_t exact = 0; absl::SimpleAtoi(TextOf(reply), &exact)) return exact;
  // hiredis keeps the text of a double too, which may read "1.7e+15".
  double number = 0;
  if (!absl::SimpleAtod(TextOf(reply), &number)) return std::nullopt;
  if (number != std::trunc(number) || std::abs(number) >= 0x1p63) return std::nullopt;
  return static_cast<int64_t>(number);
}

std::span<const redisReply* const> ElementsOf(const redisReply& reply) {
  return {reply.element, reply.elements};
}

bool IsError(const redisReply& reply) { return reply.type == REDIS_REPLY_ERROR; }

bool IsRedirect(std::string_view error) {
  return error.starts_with("MOVED ") || error.starts_with("ASK ");
}

}  // namespace penstock
