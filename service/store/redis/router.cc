#include "service/store/redis/router.h"

#include <hiredis/hiredis.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace penstock {
namespace {

// Between attempts to reach a node or the directory, on average.
constexpr Micros kRetryInterval = std::chrono::milliseconds(400);
constexpr uint8_t kMaxRetries = 5;
// Fails on a replica, and on a server that is full, loading or barred to this user.
constexpr std::string_view kProbe =
    "return redis.call('PSETEX', KEYS[1], 1, redis.call('TIME')[1])";
// The errors that come before a script has changed anything.
constexpr std::array<std::string_view, 6> kRefusals = {"OOM",         "READONLY",   "LOADING",
                                                       "CLUSTERDOWN", "MASTERDOWN", "BUSY"};

std::string Sha1Hex(std::string_view text) {
  std::string digest(SHA_DIGEST_LENGTH, '\0');
  SHA1(reinterpret_cast<const unsigned char*>(text.data()), text.size(),
       reinterpret_cast<unsigned char*>(digest.data()));
  return absl::BytesToHexString(digest);
}

// So that a fleet does not come back all at once.
Micros Jittered(Micros span) {
  return span / 2 + Micros(absl::Uniform<int64_t>(absl::InsecureBitGen(), 0, span.count()));
}

std::string_view CodeOf(std::string_view error) { return error.substr(0, error.find(' ')); }

// Reads "MOVED 3999 host:6381" or its like. An empty host means that of `from`.
std::optional<RedisAddress> RedirectOf(std::string_view error, const RedisAddress& from) {
  if (CodeOf(error) != "MOVED" && CodeOf(error) != "ASK") return std::nullopt;
  const std::string_view target = error.substr(error.rfind(' ') + 1);
  const size_t colon = target.rfind(':');
  RedisAddress address = {.host = colon == 0 ? from.host : std::string(target.substr(0, colon))};
  if (!absl::SimpleAtoi(target.substr(colon + 1), &address.port) || address.port <= 0) {
    return std::nullopt;
  }
  return address;
}

}  // namespace

struct Router::Node {
  enum class State : uint8_t { kUntried, kReady, kDown };

  Node(Router& router, RedisAddress where)
      : address(std::move(where)),
        connection(
            router.loop_, router.config_, router.resolver_,
            [this, &router](const std::string& problem) { router.OnNodeFailure(*this, problem); }),
        connect(router.loop_, [this, &router] { router.Connect(*this); }) {}

  const RedisAddress address;
  Connection connection;
  Timer connect;
  State state = State::kUntried;
  // It has been ready for a while, so a failure may be no more than a dropped connection.
  bool steady = false;
  // While it is untried.
  std::vector<Attempt> waiting;
};

Router::Router(EventLoop& loop, RedisConfig config, std::string_view script)
    : loop_(loop),
      config_(std::move(config)),
      keyspace_(config_),
      by_source_{"EVAL", script},
      by_hash_{"EVALSHA", Sha1Hex(script)},
      resolver_(loop),
      tick_(loop, [this] { Tick(); }),
      primaries_(keyspace_.lane_count()) {
  tick_.Start(kRetryInterval);
  if (config_.topology == RedisConfig::Topology::kStandalone) {
    primaries_[0] = &NodeAt(config_.seeds[0]);
    return;
  }
  discovering_ = true;
  directory_.emplace(
      loop, config_, keyspace_, resolver_,
      Directory::Callbacks{
          .on_answer = [this](const Directory::Primaries& primaries) { OnPrimaries(primaries); },
          .on_failure =
              [this](const std::string& problem) {
                ++failures_;
                problem_ = problem;
                SendUnrouted();
              }});
  directory_->Ask(/*doubt=*/false);
}

Router::~Router() = default;

bool Router::IsUp(size_t lane) const {
  const Node* node = primaries_[lane];
  return node == nullptr ? discovering_ : node->state != Node::State::kDown;
}

bool Router::AllUp() const {
  for (size_t lane = 0; lane < primaries_.size(); ++lane) {
    if (!IsUp(lane)) return false;
  }
  return true;
}

void Router::Run(ScriptCall& call) {
  if (discovering_) return unrouted_.push_back({.call = &call});
  Send(primaries_[call.lane], {.call = &call});
}

void Router::Poll() {
  for (const auto& [address, node] : nodes_) node->connection.Poll();
}

Router::Node& Router::NodeAt(const RedisAddress& address) {
  std::unique_ptr<Node>& node = nodes_[address];
  if (node == nullptr) {
    node = std::make_unique<Node>(*this, address);
    node->connect.StartAtEndOfTurn();
  }
  return *node;
}

void Router::Connect(Node& node) {
  node.connection.Open(node.address, config_.login);
  if (config_.database != 0) {
    node.connection.Send({"SELECT", absl::StrCat(config_.database)},
                         [&node](const redisReply* reply) {
                           if (reply != nullptr && reply->type == REDIS_REPLY_ERROR) {
                             node.connection.Fail(TextOf(*reply));
                           }
                         });
  }
  const size_t lane = (std::ranges::find(primaries_, &node) - primaries_.begin()) %  //
                      primaries_.size();
  node.connection.Send({"EVAL", kProbe, "1", absl::StrCat(keyspace_.prefix(lane), "probe")},
                       [this, &node](const redisReply* reply) {
                         if (reply != nullptr) OnProbe(node, *reply);
                       });
}

void Router::OnProbe(Node& node, const redisReply& reply) {
  // A node that is being given its first slots owns no lane yet.
  if (reply.type == REDIS_REPLY_ERROR && !(directory_ && RedirectOf(TextOf(reply), node.address))) {
    return node.connection.Fail(TextOf(reply));
  }
  node.state = Node::State::kReady;
  for (const Attempt attempt : std::exchange(node.waiting, {})) Send(&node, attempt);
}

void Router::OnNodeFailure(Node& node, const std::string& problem) {
  ++failures_;
  problem_ = problem;
  if (problem.find(": MOVED ") != std::string::npos) {
    problem_ += " (it is a cluster: use redis+cluster://)";
  }
  node.state = Node::State::kDown;
  node.connect.Start(std::exchange(node.steady, false) ? Micros::zero() : Jittered(kRetryInterval));
  for (const Attempt attempt : std::exchange(node.waiting, {})) Send(&node, attempt);
}

void Router::OnPrimaries(const Directory::Primaries& primaries) {
  for (size_t lane = 0; lane < primaries.size(); ++lane) {
    const std::optional<RedisAddress>& address = primaries[lane];
    primaries_[lane] = address ? &NodeAt(*address) : nullptr;
    if (!address) problem_ = absl::StrCat("no node serves slot ", keyspace_.slot(lane));
  }
  SendUnrouted();
}

void Router::SendUnrouted() {
  discovering_ = false;
  for (const Attempt attempt : std::exchange(unrouted_, {})) {
    Send(primaries_[attempt.call->lane], attempt);
  }
}

void Router::Send(Node* node, Attempt attempt) {
  if (node == nullptr || node->state == Node::State::kDown || attempt.retries > kMaxRetries) {
    return attempt.call->on_end(SendResult::kNotRun, nullptr);
  }
  if (node->state == Node::State::kUntried) return node->waiting.push_back(attempt);
  if (attempt.asking) node->connection.Send({"ASKING"}, [](const redisReply* /*reply*/) {});
  node->connection.Send(attempt.with_source ? by_source_ : by_hash_, attempt.call->arguments,
                        [this, node, attempt](const redisReply* reply) {
                          if (reply != nullptr && reply->type == REDIS_REPLY_ERROR) {
                            return OnError(*node, attempt, TextOf(*reply));
                          }
                          attempt.call->on_end(
                              reply != nullptr ? SendResult::kDone : SendResult::kUnknown, reply);
                        });
}

void Router::OnError(Node& node, Attempt attempt, std::string_view error) {
  const std::string_view code = CodeOf(error);
  ++attempt.retries;
  if (code == "NOSCRIPT") {
    attempt.with_source = true;
    return Send(&node, attempt);
  }
  if (code == "TRYAGAIN") return attempt.call->on_end(SendResult::kMigrating, nullptr);
  if (const auto target = RedirectOf(error, node.address); target && directory_) {
    Node& next = NodeAt(*target);
    attempt.asking = code == "ASK";
    if (!attempt.asking) primaries_[attempt.call->lane] = &next;
    return Send(&next, attempt);
  }
  node.connection.Fail(error);
  const bool refused = std::ranges::find(kRefusals, code) != kRefusals.end();
  attempt.call->on_end(refused ? SendResult::kNotRun : SendResult::kUnknown, nullptr);
}

void Router::Tick() {
  tick_.Start(Jittered(kRetryInterval));
  std::erase_if(nodes_, [this](const auto& entry) {
    Node& node = *entry.second;
    node.steady = node.state == Node::State::kReady;
    return node.connection.is_idle() && node.waiting.empty() &&
           std::ranges::find(primaries_, &node) == primaries_.end();
  });
  // A primary that the sentinels have replaced may go on taking writes, so ask them always.
  const bool doubt = !AllUp();
  if (directory_ && (doubt || config_.topology == RedisConfig::Topology::kSentinel)) {
    directory_->Ask(doubt);
  }
}

}  // namespace penstock
