#pragma once

#include <prometheus/metric_family.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "service/base/metric_sink.h"

namespace penstock {

// Gathers one scrape and writes it in Prometheus's text format. Samples with the same name and
// labels are summed, and labels with empty values left out.
class Exposition final : public MetricSink {
 public:
  void Counter(std::string_view name, std::string_view help, Labels labels, double value) override;
  void Gauge(std::string_view name, std::string_view help, Labels labels, double value) override;
  void Untyped(std::string_view name, std::string_view help, Labels labels, double value);

  struct Distribution {
    std::span<const double> upper_bounds;
    // There is one more count than bounds. They are not cumulative.
    std::span<const int64_t> counts;
    double sum = 0;
  };
  void Histogram(std::string_view name, std::string_view help, Labels labels,
                 const Distribution& distribution);

  std::string Text() const;

 private:
  // Returns the series with this name and these labels, which starts at zero.
  prometheus::ClientMetric& Series(prometheus::MetricType type, std::string_view name,
                                   std::string_view help, Labels labels);

  std::vector<prometheus::MetricFamily> families_;
  absl::flat_hash_map<std::string, size_t> family_indexes_;
  absl::flat_hash_map<std::string, size_t> series_indexes_;
};

}  // namespace penstock
