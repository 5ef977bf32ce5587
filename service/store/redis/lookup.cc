#include "service/store/redis/lookup.h"

#include <netdb.h>

#include <array>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "service/base/files.h"
#include "service/store/redis/tls.h"

namespace penstock {
namespace {

Lookup Resolve(const RedisAddress& address, int flags) {
  if (address.port == 0) return {.addresses = {address.host}};
  const addrinfo hints = {.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(address.host.c_str(), nullptr, &hints, &found); error != 0) {
    return {.problem = absl::StrCat("cannot resolve the name: ", gai_strerror(error))};
  }
  Lookup lookup;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    getnameinfo(each->ai_addr, each->ai_addrlen, text.data(), text.size(), nullptr, 0,
                NI_NUMERICHOST);
    lookup.addresses.emplace_back(text.data());
  }
  freeaddrinfo(found);
  return lookup;
}

// A file may be caught halfway through its rotation, so a bad one leaves the old secret in use.
Lookup LookUp(const RedisAddress& address, const RedisLogin& login, StoreTls* tls) {
  Lookup lookup = Resolve(address, /*flags=*/0);
  if (!login.password_file.empty()) lookup.password = ReadSecret(login.password_file).value_or("");
  if (lookup.password.empty()) lookup.password = login.password;
  if (const absl::Status status = tls != nullptr ? tls->Reload() : absl::OkStatus(); !status.ok()) {
    LOG_EVERY_N_SEC(WARNING, 60) << "The store's TLS files did not reload, and the old ones stay: "
                                 << status.message();
  }
  return lookup;
}

std::future<Lookup> Finished(Lookup lookup) {
  std::promise<Lookup> promise;
  promise.set_value(std::move(lookup));
  return promise.get_future();
}

}  // namespace

std::future<Lookup> StartLookup(const RedisConfig& config, const RedisAddress& address,
                                const RedisLogin& login) {
  if (config.tls == nullptr && login.password_file.empty()) {
    Lookup literal = Resolve(address, AI_NUMERICHOST);
    literal.password = login.password;
    if (!literal.addresses.empty()) return Finished(std::move(literal));
  }
  std::packaged_task<Lookup()> task(
      [address, login, tls = config.tls] { return LookUp(address, login, tls.get()); });
  std::future<Lookup> result = task.get_future();
  try {
    std::thread(std::move(task)).detach();
  } catch (const std::system_error& error) {
    return Finished({.problem = absl::StrCat("cannot start a thread: ", error.what())});
  }
  return result;
}

}  // namespace penstock
