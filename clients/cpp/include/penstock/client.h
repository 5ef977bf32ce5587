#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "penstock/v1/rate_limiter.pb.h"

namespace grpc {
class ChannelCredentials;
}  // namespace grpc

namespace penstock::client {

// What Check does when the sidecar is down or misses its deadline.
enum class OnUnreachable : uint8_t { kAllow, kRefuse, kFail };

struct Options {
  // The deadline of each RPC.
  std::chrono::milliseconds timeout{1000};
  // For TLS.
  std::shared_ptr<grpc::ChannelCredentials> credentials;
};

// A call's own cost. Without one the policy prices the call, and this reads as 1.
class Cost {
 public:
  Cost() = default;
  // NOLINTBEGIN(google-explicit-constructor): a cost is written and read as a number.
  Cost(uint64_t units) : units_(units) {}
  operator uint64_t() const { return units_.value_or(1); }
  // NOLINTEND(google-explicit-constructor)

  bool given() const { return units_.has_value(); }

 private:
  std::optional<uint64_t> units_;
};

// Who calls what. The fields are those of ShouldRateLimitRequest, and may hold any bytes.
struct Call {
  std::string domain;
  std::string key;
  std::string ip;
  std::string endpoint;
  Cost cost;
  std::map<std::string, std::string> attributes;
  bool peek = false;
  std::map<std::string, uint64_t> reserve;
  bool all_limits = false;
};

// The sidecar's answer or, if `unreachable`, the one that OnUnreachable stands in.
struct Decision {
  v1::ShouldRateLimitResponse response;
  bool unreachable = false;

  bool allowed() const { return response.verdict() == v1::VERDICT_ALLOW; }
  // How long an allowed call must wait for its turn in a leaky bucket.
  std::chrono::nanoseconds delay() const;
  // How long until a refused call would pass. Absent if it is allowed or can never fit.
  std::optional<std::chrono::nanoseconds> retry_after() const;
};

class Connection;
class Pacer;

// Renews a decision's slots and reservations on a thread of its own, and settles them when
// destroyed. It may outlive its client. One thread at a time may change it.
class [[nodiscard]] Lease {
 public:
  Lease(Lease&&) noexcept;
  Lease& operator=(Lease&&) noexcept;
  ~Lease();

  // Stopped if a renewal finds that the lease has expired.
  std::stop_token lost() const;

  // Says what the call has used of a meter in all. Without this, the estimate stands.
  void Record(const std::string& meter, uint64_t amount);

  // Says which HTTP status the call ended with. Without this, the call is counted.
  void SetStatus(uint32_t status);

 private:
  friend class Client;
  class Renewal;

  explicit Lease(std::unique_ptr<Renewal> renewal);

  std::unique_ptr<Renewal> renewal_;
};

// One connection to a sidecar. Threads may share it. Every method blocks, and a failed RPC gives
// its gRPC status.
class Client {
 public:
  // `target` is "host:port" or "unix:PATH", and need not be up.
  Client(const std::string& target, OnUnreachable on_unreachable, const Options& options = {});
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  // Asks once. The caller observes the decision's delay and holds its lease.
  absl::StatusOr<Decision> Check(const Call& call);

  // Returns when the call may go ahead, pacing its caller at the sustained rate. Outlasts an
  // unreachable sidecar. Fails with kOutOfRange if the call can never fit, and kCancelled on
  // `stop`.
  absl::StatusOr<Decision> Wait(const Call& call, const std::stop_token& stop = {});

  // Checks, waits out any delay, and holds the lease. Fails with kResourceExhausted on a refusal,
  // and kCancelled on `stop`. `decision`, if not null, gets the answer, with the wait and the 429.
  absl::StatusOr<Lease> Reserve(const Call& call, Decision* decision = nullptr,
                                const std::stop_token& stop = {});

  // Holds the decision's lease, if it has one.
  Lease Hold(const Decision& decision);

  // The same for a lease that also reports what is recorded for meters that reserved nothing.
  Lease Hold(const Decision& decision, const Call& call);

  // Decides up to 1,000 independent calls in one round trip.
  absl::StatusOr<std::vector<Decision>> Batch(std::span<const Call> calls);

  // Records what a finished call cost on a meter.
  absl::StatusOr<v1::ReportResponse> Report(const Call& call, uint64_t amount,
                                            const std::string& meter);

  // Gives units back to a meter or, if that is empty, to the ordinary limits. `charged_at` is from
  // the decision's or the report's response. Gives nothing back to a window that has ended, or for
  // a call that was not charged.
  absl::StatusOr<v1::RefundResponse> Refund(const Call& call, uint64_t amount,
                                            const std::string& meter,
                                            const google::protobuf::Timestamp& charged_at);

  // The same for the newest use, whichever call made it.
  absl::StatusOr<v1::RefundResponse> Refund(const Call& call, uint64_t amount,
                                            const std::string& meter = "");

 private:
  absl::StatusOr<Decision> Ask(const Call& call, bool peek);
  absl::StatusOr<Decision> AskIfFits(const Call& call, bool peek);
  absl::StatusOr<Decision> TryTurn(const Call& call, const std::stop_token& stop);

  const OnUnreachable on_unreachable_;
  const std::shared_ptr<Connection> connection_;
  const std::unique_ptr<Pacer> pacer_;
};

}  // namespace penstock::client
