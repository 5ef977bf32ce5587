#include "tests/store/simulation/network.h"

#include <hiredis/hiredis.h>

#include <algorithm>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "service/store/redis/reply.h"
#include "service/store/redis/scripts.h"

namespace penstock {

using namespace std::chrono_literals;

FakeNetwork::FakeNetwork(const Valkey& valkey, std::mt19937_64& random)
    : random_(random),
      client_(redisConnect("127.0.0.1", std::stoi(valkey.port())), redisFree),
      script_hash_(valkey.Run({"SCRIPT", "LOAD", std::string(embedded::kSettleLua)})) {}

Micros FakeNetwork::Between(Micros least, Micros most) {
  return least + Micros(random_() % ((most - least).count() + 1));
}

void FakeNetwork::After(Micros delay, Task task) {
  tasks_.emplace(clock.Now().steady + delay, std::move(task));
}

void FakeNetwork::RunFor(Micros span) {
  const Micros end = clock.Now().steady + span;
  while (!tasks_.empty() && tasks_.begin()->first <= end) {
    auto next = tasks_.extract(tasks_.begin());
    clock.Advance(next.key() - clock.Now().steady);
    next.mapped()();
  }
  clock.Advance(end - clock.Now().steady);
}

void FakeNetwork::Run(const CommandArgs& arguments,
                      absl::FunctionRef<void(const redisReply&)> read) {
  const CommandArgs head = {"EVALSHA", script_hash_};
  const std::string command = absl::StrCat("*", head.count() + arguments.count(), "\r\n",
                                           head.encoded(), arguments.encoded());
  redisAppendFormattedCommand(client_.get(), command.data(), command.size());
  void* raw = nullptr;
  CHECK_EQ(redisGetReply(client_.get(), &raw), REDIS_OK);
  const std::unique_ptr<redisReply, decltype(&freeReplyObject)> reply(static_cast<redisReply*>(raw),
                                                                      freeReplyObject);
  CHECK(!IsError(*reply)) << TextOf(*reply);
  read(*reply);
}

void FakeNetwork::SetState(State next) {
  state = next;
  if (next != State::kUp) return;
  up_since = clock.Now().steady;
  for (Task& task : std::exchange(frozen_work, {})) task();
}

FakeConnection::FakeConnection(FakeNetwork& network, Fleet& fleet)
    : network_(network), fleet_(fleet), reconnect_delay_(network.Between(0ms, 600ms)) {}

FakeConnection::~FakeConnection() { *self_ = nullptr; }

bool FakeConnection::IsUp(size_t /*lane*/) const {
  if (network_.state == FakeNetwork::State::kKilled) return false;
  if (broken_at_ == 0s) return true;
  return network_.state == FakeNetwork::State::kUp &&
         network_.clock.Now().steady >= std::max(broken_at_, network_.up_since) + reconnect_delay_;
}

void FakeConnection::Break() {
  broken_at_ = network_.clock.Now().steady;
  for (auto& [request, end] : std::exchange(awaited_, {})) end(absl::UnknownError("lost"));
}

void FakeConnection::Send(FakeNetwork::Task run,
                          absl::AnyInvocable<void(const absl::Status&)> end) {
  broken_at_ = 0s;
  const int64_t request = next_request_++;
  awaited_[request] = std::move(end);
  FakeNetwork& network = network_;
  const auto break_if_awaited = [self = self_, request] {
    if (*self != nullptr && (*self)->awaited_.contains(request)) (*self)->Break();
  };
  const auto one_way = [&network] { return network.Between(50us, 200us) + (network.latency / 2); };
  const auto reply = [self = self_, request] {
    if (*self == nullptr) return;
    if (auto awaited = (*self)->awaited_.extract(request)) awaited.mapped()(absl::OkStatus());
  };
  FakeNetwork::Task work = [=, &network, self = self_, run = std::move(run)]() mutable {
    run();
    if (*self == nullptr) return;
    if (network.lose_one_in > 0 && network.Between(1us, Micros(network.lose_one_in)) == 1us) {
      return network.After(one_way(), break_if_awaited);
    }
    const Micros now = network.clock.Now().steady;
    (*self)->last_return_ = std::max((*self)->last_return_, now + one_way());
    network.After((*self)->last_return_ - now, reply);
  };
  const Micros now = network.clock.Now().steady;
  last_arrival_ = std::max(last_arrival_, now + one_way());
  network.After(last_arrival_ - now, [=, &network, work = std::move(work)]() mutable {
    if (network.state == FakeNetwork::State::kUp) return work();
    if (network.state == FakeNetwork::State::kKilled) return break_if_awaited();
    network.frozen_work.push_back(std::move(work));
    network.After(1250ms, break_if_awaited);
  });
}

void FakeConnection::SendBatch(std::shared_ptr<Batch> batch,
                               absl::AnyInvocable<void(const absl::Status&)> end) {
  batch->sent_at = fleet_.clock().Now();
  // The store's time is known only on arrival, when the transactions may be gone.
  auto sent = std::make_shared<Batch>();
  auto copies = std::make_shared<std::deque<Transaction>>();
  for (const Transaction* each : batch->transactions) sent->Add(copies->emplace_back(*each));
  for (const BucketMerge& each : batch->merges) sent->Add(each);
  sent->sent_at = batch->sent_at;
  auto instances = std::make_shared<int>();
  Send(
      [&network = network_, keyspace = keyspace_, batch, sent, copies, instances] {
        CommandArgs arguments;
        BatchWriter().Write(*sent, keyspace, 0, network.StoreTime(), arguments);
        network.Run(arguments, [&](const redisReply& reply) {
          *instances = ReadBatchReply(reply, *batch).value();
        });
      },
      [this, batch, instances, end = std::move(end)](const absl::Status& status) mutable {
        if (status.ok()) fleet_.OnReply(*batch, *instances, *this);
        end(status);
      });
}

void FakeConnection::Apply(Transaction& transaction, Done done) {
  auto batch = std::make_shared<Batch>();
  batch->Add(transaction);
  SendBatch(batch, [&transaction, done = std::move(done)](const absl::Status& status) mutable {
    transaction.status = status;
    std::move(done)();
  });
}

void FakeConnection::Merge(BucketMerge merge, MergeDone done) {
  auto batch = std::make_shared<Batch>();
  batch->Add(std::move(merge));
  SendBatch(batch, [batch, done = std::move(done)](const absl::Status& status) mutable {
    if (done) std::move(done)(status, BucketMerge(batch->merges[0]));
  });
}

void FakeConnection::CheckIn(size_t lane, uint64_t instance, int64_t beat, CheckInDone done) {
  auto answer = std::make_shared<std::optional<CheckInReply>>();
  Send(
      [&network = network_, keyspace = keyspace_, lane, instance, beat, answer] {
        network.Run(WriteCheckIn(keyspace, lane, instance, beat, network.StoreTime()),
                    [&](const redisReply& reply) { *answer = ReadCheckInReply(reply); });
      },
      [answer, done = std::move(done)](const absl::Status& status) mutable {
        std::move(done)(status.ok() ? *answer : std::nullopt);
      });
}

}  // namespace penstock
