// Runs the commands of clients/tests/driver.py.

#include <chrono>
#include <future>
#include <iostream>
#include <latch>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <thread>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_replace.h"
#include "grpcpp/security/credentials.h"
#include "penstock/client.h"

namespace penstock::client {
namespace {

using Json = nlohmann::json;
using Seconds = std::chrono::duration<double>;
using std::chrono::steady_clock;

std::string Garble(const std::string& text) {
  return absl::StrReplaceAll(text, {{"<bad>", "\xff"}});
}

Call ToCall(const Json& fields) {
  Call call{.domain = fields.value("domain", ""),
            .key = Garble(fields.value("key", "")),
            .ip = fields.value("ip", ""),
            .endpoint = Garble(fields.value("endpoint", "")),
            .attributes = fields.value("attributes", Json::object()),
            .peek = fields.value("peek", false),
            .reserve = fields.value("reserve", Json::object()),
            .all_limits = fields.value("all_limits", false)};
  if (fields.contains("cost")) call.cost = fields["cost"].get<uint64_t>();
  for (auto& [name, value] : call.attributes) value = Garble(value);
  return call;
}

Json Failure(const absl::Status& status) { return {{"error", status.raw_code()}}; }

template <typename Response>
Json Balance(const absl::StatusOr<Response>& reply) {
  if (!reply.ok()) return Failure(reply.status());
  return {{"rule", reply->rule()}, {"remaining", reply->remaining()}};
}

void End(Lease& lease, const Json& command) {
  for (const auto& [meter, amount] : command["amounts"].items()) lease.Record(meter, amount);
  if (command["status"] != 0) lease.SetStatus(command["status"]);
}

class Driver {
 public:
  Json Run(const Json& command) {
    const std::string op = command["op"];
    const Call call = ToCall(command.value("call", Json::object()));
    if (op == "check") return Decided(client_->Check(call));
    if (op == "wait") return Wait(call, Seconds(command["cancel_after"].get<double>()));
    if (op == "batch") return Batch(command["calls"]);
    if (op == "report") return Balance(client_->Report(call, command["amount"], command["meter"]));
    if (op == "refund") return Balance(client_->Refund(call, command["amount"], command["meter"]));
    if (op == "refund_last") {
      return Balance(client_->Refund(call, command["amount"], "", decision_.response.charged_at()));
    }
    if (op == "reserve") return Reserve(call, command);
    if (op == "pool") return Pool(call, command["workers"], command["each"]);
    if (op == "bench") return Bench(call, command["each"]);
    if (op == "connect") Connect(command);
    if (op == "hold") leases_.push_back(client_->Hold(decision_));
    if (op == "record") End(leases_.back(), command);
    if (op == "release") leases_.pop_back();
    if (op == "lost") {
      std::latch lost(1);
      const std::stop_callback on_lost(leases_.back().lost(), [&] { lost.count_down(); });
      lost.wait();
    }
    return Json::object();
  }

 private:
  void Connect(const Json& command) {
    OnUnreachable policy = OnUnreachable::kFail;
    if (command["policy"] == "allow") policy = OnUnreachable::kAllow;
    if (command["policy"] == "refuse") policy = OnUnreachable::kRefuse;
    const Seconds timeout(command["timeout"].get<double>());
    Options options = {.timeout = duration_cast<std::chrono::milliseconds>(timeout)};
    if (!command["ca"].get<std::string>().empty())
      options.credentials = grpc::SslCredentials({.pem_root_certs = command["ca"]});
    client_ = std::make_unique<Client>(command["target"], policy, options);
  }

  Json Decided(const absl::StatusOr<Decision>& decision) {
    if (!decision.ok()) return Failure(decision.status());
    decision_ = *decision;
    const auto retry_after = decision_.retry_after().value_or(std::chrono::seconds(-1));
    Json limits = Json::object();
    for (const auto& limit : decision_.response.limits()) limits[limit.rule()] = limit.remaining();
    return {{"allowed", decision_.allowed()},
            {"limits", limits},
            {"unreachable", decision_.unreachable},
            {"rule", decision_.response.rule()},
            {"remaining", decision_.response.remaining()},
            {"delay", Seconds(decision_.delay()).count()},
            {"retry_after", Seconds(retry_after).count()}};
  }

  Json Wait(const Call& call, Seconds cancel_after) {
    std::stop_source stop;
    auto wait =
        std::async(std::launch::async, [&] { return client_->Wait(call, stop.get_token()); });
    wait.wait_for(cancel_after);
    stop.request_stop();
    return Decided(wait.get());
  }

  // A destructor runs alike on every way out, so `throws` changes nothing.
  Json Reserve(const Call& call, const Json& command) {
    Decision decision;
    absl::StatusOr<Lease> lease = client_->Reserve(call, &decision);
    if (lease.ok()) {
      End(*lease, command);
    } else if (decision.response.verdict() != v1::VERDICT_REFUSE) {
      return Failure(lease.status());
    }
    return Decided(decision);
  }

  Json Batch(const Json& fields) {
    std::vector<Call> calls;
    for (const Json& call : fields) calls.push_back(ToCall(call));
    const auto decisions = client_->Batch(calls);
    if (!decisions.ok()) return Failure(decisions.status());
    Json verdicts;
    for (const Decision& decision : *decisions) verdicts.push_back(decision.allowed());
    return {{"verdicts", verdicts}};
  }

  Json Pool(const Call& call, size_t workers, size_t each) {
    const auto start = steady_clock::now();
    std::vector<double> times(workers * each);
    std::vector<std::jthread> threads(workers);
    for (size_t worker = 0; worker < workers; ++worker) {
      threads[worker] = std::jthread([&, worker] {
        for (size_t i = worker; i < times.size(); i += workers) {
          CHECK_OK(client_->Wait(call).status());
          times[i] = Seconds(steady_clock::now() - start).count();
        }
      });
    }
    threads.clear();
    return {{"times", times}};
  }

  Json Bench(const Call& call, int each) {
    const auto start = steady_clock::now();
    for (int i = 0; i < each; ++i) CHECK_OK(client_->Check(call).status());
    return {{"per_second", each / Seconds(steady_clock::now() - start).count()}};
  }

  std::unique_ptr<Client> client_;
  Decision decision_;
  std::vector<Lease> leases_;
};

}  // namespace
}  // namespace penstock::client

// NOLINTNEXTLINE(bugprone-exception-escape): a malformed command should end the test.
int main() {
  penstock::client::Driver driver;
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << driver.Run(nlohmann::json::parse(line)) << '\n' << std::flush;
  }
}
