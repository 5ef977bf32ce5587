#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "service/base/metric_sink.h"

namespace penstock {

// Gathers one scrape and writes it in Prometheus's text format. Samples with the same name and
// labels are summed, and labels with empty values left out.
class Exposition final : public MetricSink {
 public:
  Exposition();
  ~Exposition();

  void Counter(std::string_view name, std::string_view help, Labels labels, double value) override;
  void Gauge(std::string_view name, std::string_view help, Labels labels, double value) override;
  void Untyped(std::string_view name, std::string_view help, Labels labels, double value);

  struct Distribution {
    std::span<const double> upper_bounds;
    // One more than the bounds, and not cumulative.
    std::span<const int64_t> counts;
    double sum = 0;
  };
  void Histogram(std::string_view name, std::string_view help, Labels labels,
                 const Distribution& distribution);

  std::string Text() const;

 private:
  struct Families;
  std::unique_ptr<Families> families_;
};

}  // namespace penstock
