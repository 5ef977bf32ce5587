// Loads one running server and prints what it cost, as JSON. Exits 1 if a verdict was wrong.

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "service/rules/compile/load_options.h"
#include "tests/bench/load.h"

ABSL_FLAG(std::string, address, "127.0.0.1:8081", "host:port or unix:PATH");
ABSL_FLAG(std::string, tls_ca, "", "Connect over TLS, trusting this file");
ABSL_FLAG(std::vector<std::string>, pids, {}, "Processes whose CPU time and memory are counted");
ABSL_FLAG(std::string, api, "policy",
          "policy, settled, descriptors, native, batch, gubernator, auth or json");
ABSL_FLAG(std::string, domain, "bench", "The domain that is asked");
ABSL_FLAG(int, limits, 2, "Limits that each call meets");
ABSL_FLAG(uint64_t, limit, 1000, "Units that each key has left; verdicts are checked against it");
ABSL_FLAG(uint32_t, endpoints, 0, "Distinct paths, or 0 to send none");
ABSL_FLAG(std::string, spread, "uniform", "How keys are drawn: uniform, zipf or new");
ABSL_FLAG(uint32_t, keys, 100'000, "Distinct keys; 1 is a hot key");
ABSL_FLAG(uint32_t, first_key, 1, "The number of the first key");
ABSL_FLAG(uint32_t, runaway_key, 0, "An unused key that makes 1% of the calls, or 0 for none");
ABSL_FLAG(uint32_t, runaway_cost, 1, "The cost of each of its calls");
ABSL_FLAG(uint64_t, seed, 1, "Seeds the choice of keys");
ABSL_FLAG(int, connections, 4, "Connections");
ABSL_FLAG(int, streams, 32, "Open requests on each gRPC connection");
ABSL_FLAG(int, batch, 100, "Calls in each request of --api=batch");
ABSL_FLAG(double, rate, 0, "Requests a second, or 0 for as many as the server takes");
ABSL_FLAG(double, seconds, 2, "How long to run");
ABSL_FLAG(uint64_t, calls, 0, "Stop after this many calls instead");
ABSL_FLAG(int, timeout_ms, 30'000, "Each call's deadline. Envoy's 20 would fail a saturated peer");

namespace penstock::bench {
namespace {

template <typename T>
T Choose(const std::string& name, const std::map<std::string, T>& choices) {
  QCHECK(choices.contains(name)) << "Unknown choice '" << name << "'; see --helpfull";
  return choices.at(name);
}

Load::Options LoadOptions() {
  const Api api = Choose<Api>(absl::GetFlag(FLAGS_api), {{"policy", Api::kPolicy},
                                                         {"descriptors", Api::kDescriptors},
                                                         {"settled", Api::kSettled},
                                                         {"native", Api::kNative},
                                                         {"batch", Api::kBatch},
                                                         {"gubernator", Api::kGubernator},
                                                         {"auth", Api::kAuth},
                                                         {"json", Api::kJson}});
  return {
      .dialect = {.api = api,
                  .domain = absl::GetFlag(FLAGS_domain),
                  .limits = absl::GetFlag(FLAGS_limits),
                  .limit = absl::GetFlag(FLAGS_limit),
                  .endpoints = absl::GetFlag(FLAGS_endpoints)},
      .connection = {.address = absl::GetFlag(FLAGS_address),
                     .tls_ca = absl::GetFlag(FLAGS_tls_ca),
                     .method = MethodPath(api),
                     .timeout_ms = absl::GetFlag(FLAGS_timeout_ms)},
      .connections = absl::GetFlag(FLAGS_connections),
      .streams = MethodPath(api).empty() ? 1 : absl::GetFlag(FLAGS_streams),
      .batch = api == Api::kBatch ? absl::GetFlag(FLAGS_batch) : 1,
      .rate = absl::GetFlag(FLAGS_rate),
      .calls = absl::GetFlag(FLAGS_calls),
      .duration = std::chrono::duration<double>(absl::GetFlag(FLAGS_seconds)),
  };
}

Callers::Options CallerOptions() {
  return {
      .spread = Choose<Spread>(
          absl::GetFlag(FLAGS_spread),
          {{"uniform", Spread::kUniform}, {"zipf", Spread::kZipf}, {"new", Spread::kNew}}),
      .first = absl::GetFlag(FLAGS_first_key),
      .count = absl::GetFlag(FLAGS_keys),
      .runaway = absl::GetFlag(FLAGS_runaway_key),
      .runaway_cost = std::max(absl::GetFlag(FLAGS_runaway_cost), 1U),
      .limit = absl::GetFlag(FLAGS_limit),
      .seed = absl::GetFlag(FLAGS_seed),
  };
}

double ReadSeconds(clockid_t clock) {
  timespec time{};
  PCHECK(clock_gettime(clock, &time) == 0);
  return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_nsec) / 1e9);
}

struct Usage {
  double wall_seconds = ReadSeconds(CLOCK_MONOTONIC);
  double generator_cpu_seconds = ReadSeconds(CLOCK_PROCESS_CPUTIME_ID);
  double cpu_seconds = 0;
  double resident_bytes = 0;
};

Usage ReadUsage() {
  Usage usage;
  for (const std::string& pid : absl::GetFlag(FLAGS_pids)) {
    double mapped_pages = 0;
    double resident_pages = 0;
    QCHECK(std::ifstream(absl::StrCat("/proc/", pid, "/statm")) >> mapped_pages >> resident_pages)
        << "No process " << pid;
    usage.resident_bytes += resident_pages * getpagesize();
    clockid_t clock{};
    CHECK_EQ(clock_getcpuclockid(std::stoi(pid), &clock), 0);
    usage.cpu_seconds += ReadSeconds(clock);
  }
  return usage;
}

void AllowManyConnections() {
  rlimit files{};
  PCHECK(getrlimit(RLIMIT_NOFILE, &files) == 0);
  files.rlim_cur = files.rlim_max;
  PCHECK(setrlimit(RLIMIT_NOFILE, &files) == 0);
}

bool Measure() {
  Callers callers(CallerOptions());
  Load load(LoadOptions(), callers);
  const Usage before = ReadUsage();
  load.Run();
  const Usage after = ReadUsage();

  const Latencies& latencies = load.latencies();
  const uint64_t wrong = callers.Wrong();
  std::vector<std::string> fields;
  auto add = [&fields](std::string_view name, auto value) {
    fields.push_back(absl::StrFormat("\"%s\": %.12g", name, static_cast<double>(value)));
  };
  add("admitted", callers.admitted());
  add("refused", callers.refused());
  add("failed", callers.failed());
  add("wrong", wrong);
  add("seconds", after.wall_seconds - before.wall_seconds);
  add("cpu_seconds", after.cpu_seconds - before.cpu_seconds);
  add("generator_cpu_seconds", after.generator_cpu_seconds - before.generator_cpu_seconds);
  add("resident_bytes", after.resident_bytes);
  add("grown_bytes", after.resident_bytes - before.resident_bytes);
  add("p50_us", latencies.Quantile(0.5).count());
  add("p99_us", latencies.Quantile(0.99).count());
  add("p999_us", latencies.Quantile(0.999).count());
  add("max_us", latencies.max().count());
  add("over_20ms", latencies.CountFrom(std::chrono::milliseconds(20)));
  add("noise_us", load.longest_turn() / std::chrono::microseconds(1));
  absl::PrintF("{%s}\n", absl::StrJoin(fields, ", "));
  return wrong == 0 && callers.failed() == 0;
}

}  // namespace
}  // namespace penstock::bench

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("Loads a running rate-limit server and checks its verdicts.");
  absl::ParseCommandLine(argc, argv);
  PCHECK(std::signal(SIGPIPE, SIG_IGN) != SIG_ERR);
  penstock::bench::AllowManyConnections();
  return penstock::bench::Measure() ? 0 : 1;
}
