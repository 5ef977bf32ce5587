#pragma once

#include <initializer_list>
#include <string_view>

namespace penstock {

// Takes one scrape's worth of figures from any part of the program. Samples of
// one name share its help text and differ in their labels, whose values must
// come from a bounded set. Everything is copied.
class MetricSink {
 public:
  struct Label {
    std::string_view name;
    std::string_view value;
  };
  using Labels = std::initializer_list<Label>;

  // `name` is whole and ends in "_total": "penstock_evictions_total".
  virtual void Counter(std::string_view name, std::string_view help, Labels labels,
                       double value) = 0;

  // `name` ends in its unit, if it has one: "penstock_bucket_memory_bytes".
  virtual void Gauge(std::string_view name, std::string_view help, Labels labels, double value) = 0;

 protected:
  ~MetricSink() = default;
};

}  // namespace penstock
