#include "service/store/redis/router.h"

#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/log/log.h"
#include "absl/random/random.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"

namespace penstock {
namespace {

// Between attempts to reach a node or the directory, on average.
constexpr Micros kRetryInterval = std::chrono::milliseconds(400);
constexpr uint8_t kMaxRetries = 5;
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

// An outage is logged with its first cause, but a later one may be the one to act on. All routers
// meet the same causes at each retry, so a cause is logged at most once in ten minutes.
void LogNewCause(const std::string& problem) {
  constexpr size_t kMostCauses = 100;
  struct Recent {
    absl::Mutex mutex;
    absl::flat_hash_set<std::string> causes ABSL_GUARDED_BY(mutex);
    std::chrono::steady_clock::time_point until ABSL_GUARDED_BY(mutex);
  };
  static absl::NoDestructor<Recent> recent;
  const absl::MutexLock lock(recent->mutex);
  if (const auto now = std::chrono::steady_clock::now(); now >= recent->until) {
    recent->causes.clear();
    recent->until = now + std::chrono::minutes(10);
  }
  if (recent->causes.size() < kMostCauses && recent->causes.insert(problem).second) {
    LOG(WARNING) << "A connection to the shared store failed: " << problem;
  }
}

// Whether an error is one that comes before a script has changed anything.
bool MeansNotRun(std::string_view error) {
  constexpr std::array<std::string_view, 12> kCodes = {
      "OOM",       "READONLY",   "LOADING", "CLUSTERDOWN", "MASTERDOWN",       "BUSY ",
      "CROSSSLOT", "NOREPLICAS", "MISCONF", "NOAUTH",      "no upstream host", "REDIRECT"};
  // Redis 6 and Dragonfly put the code of a script's failed command inside an error of their own.
  return std::ranges::any_of(kCodes, [error](std::string_view code) {
    return error.starts_with(code) || absl::StrContains(error, absl::StrCat(" -", code));
  });
}

// Reads "MOVED 3999 host:6381" or its like. An empty host means that of `from`.
std::optional<RedisAddress> RedirectOf(std::string_view error, const RedisAddress& from) {
  if (!IsRedirect(error)) return std::nullopt;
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
        connection(router.loop_, router.config_,
                   {.on_ready = [this, &router] { router.Probe(*this); },
                    .on_failure =
                        [this, &router](const std::string& problem) {
                          router.OnNodeFailure(*this, problem);
                        }}),
        connect(router.loop_, [this, &router] { router.Connect(*this); }) {}

  const RedisAddress address;
  Connection connection;
  Timer connect;
  std::optional<BalancerCheck> balancer_check;
  State state = State::kUntried;
  // The node has been ready for a while, so a failure may be no more than a dropped connection.
  bool steady = false;
  // The calls that came while the node was untried.
  std::vector<Attempt> waiting;
};

Router::Router(EventLoop& loop, RedisConfig config, std::string_view script)
    : loop_(loop),
      config_(std::move(config)),
      keyspace_(config_),
      by_source_{"EVAL", script},
      by_hash_{"EVALSHA", Sha1Hex(script)},
      probe_(config_, keyspace_),
      tick_(loop, [this] { Tick(); }),
      primaries_(keyspace_.lane_count()) {
  tick_.Start(kRetryInterval);
  discovering_ = config_.has_directory();
  if (discovering_) {
    StartDirectory();
  } else {
    std::ranges::fill(primaries_, &NodeAt(config_.seeds[0]));
  }
}

Router::~Router() = default;

void Router::StartDirectory() {
  if (directory_) return;
  if (config_.has_slots()) config_.topology = RedisConfig::Topology::kCluster;
  directory_.emplace(
      loop_, config_, keyspace_,
      Directory::Callbacks{
          .on_answer = [this](const Directory::Primaries& primaries) { OnPrimaries(primaries); },
          .on_failure =
              [this](const std::string& problem) {
                OnFailure(problem);
                SendUnrouted();
              }});
  directory_->Ask(/*doubt=*/false);
}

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
  if (std::exchange(found_slots_, false)) {
    config_.topology = RedisConfig::Topology::kSlotsBehindOneAddress;
    keyspace_ = Keyspace(config_);
    primaries_.assign(keyspace_.lane_count(), &node);
  }
  node.balancer_check.reset();
  node.connection.Open(node.address, config_.login);
}

void Router::Probe(Node& node) {
  const size_t lane = (std::ranges::find(primaries_, &node) - primaries_.begin()) %  //
                      primaries_.size();
  probe_.Run({&node.connection}, lane, [this, &node](const ProbeResult& result) {
    if (result.kind != ProbeResult::Kind::kUsable || *config_.leads_to_one_server ||
        config_.topology != RedisConfig::Topology::kStandalone) {
      return OnProbe(node, result);
    }
    node.balancer_check.emplace(loop_, config_, probe_, [this, &node](const ProbeResult& spread) {
      if (node.connection.is_ready()) OnProbe(node, spread);
    });
  });
}

void Router::OnProbe(Node& node, const ProbeResult& result) {
  if (result.kind != ProbeResult::Kind::kUsable) {
    found_slots_ = result.kind == ProbeResult::Kind::kHasSlots &&
                   config_.topology == RedisConfig::Topology::kStandalone;
    return node.connection.Fail(result.problem);
  }
  if (config_.has_slots() && !directory_) LookForOtherNodes(node);
  node.state = Node::State::kReady;
  for (const Attempt attempt : std::exchange(node.waiting, {})) Send(&node, attempt);
}

// A proxy serves every slot itself. A cluster's node redirects, and then the other nodes must be
// known before it fails.
void Router::LookForOtherNodes(Node& node) {
  for (size_t lane = 0; lane < keyspace_.lane_count(); ++lane) {
    node.connection.Send({"STRLEN", keyspace_.first_key(lane)}, [this](const redisReply* reply) {
      if (reply != nullptr && IsRedirect(TextOf(*reply))) StartDirectory();
    });
  }
}

void Router::OnFailure(const std::string& problem) {
  ++failures_;
  problem_ = problem;
  if (!found_slots_) LogNewCause(problem);
}

void Router::OnNodeFailure(Node& node, const std::string& problem) {
  OnFailure(problem);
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
                          if (reply != nullptr && IsError(*reply)) {
                            return OnError(*node, attempt, TextOf(*reply));
                          }
                          attempt.call->on_end(
                              reply != nullptr ? SendResult::kDone : SendResult::kUnknown, reply);
                        });
}

void Router::OnError(Node& node, Attempt attempt, std::string_view error) {
  ++attempt.retries;
  if (error.starts_with("NOSCRIPT")) {
    attempt.with_source = true;
    return Send(&node, attempt);
  }
  if (error.starts_with("TRYAGAIN")) return attempt.call->on_end(SendResult::kMigrating, nullptr);
  if (const auto target = RedirectOf(error, node.address); target && config_.has_slots()) {
    StartDirectory();
    Node& next = NodeAt(*target);
    attempt.asking = error.starts_with("ASK");
    if (!attempt.asking) primaries_[attempt.call->lane] = &next;
    return Send(&next, attempt);
  }
  node.connection.Fail(error);
  attempt.call->on_end(MeansNotRun(error) ? SendResult::kNotRun : SendResult::kUnknown, nullptr);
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
