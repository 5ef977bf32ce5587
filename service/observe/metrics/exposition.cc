#include "service/observe/metrics/exposition.h"

#include <prometheus/text_serializer.h>

#include <limits>
#include <sstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "service/base/text.h"

namespace penstock {

using prometheus::ClientMetric;
using prometheus::MetricType;

ClientMetric& Exposition::Series(MetricType type, std::string_view name, std::string_view help,
                                 Labels labels) {
  const auto [place, is_new_family] = family_indexes_.try_emplace(name, families_.size());
  if (is_new_family) {
    families_.push_back({.name = std::string(name), .help = std::string(help), .type = type});
  }
  ClientMetric series;
  std::string key = absl::StrCat(place->second);
  for (const Label& label : labels) {
    if (label.value.empty()) continue;
    series.label.push_back({.name = std::string(label.name), .value = ValidUtf8(label.value)});
    // No valid UTF-8 has this byte.
    absl::StrAppend(&key, "\xff", label.name, "=", series.label.back().value);
  }
  std::vector<ClientMetric>& family = families_[place->second].metric;
  const auto [index, is_new] = series_indexes_.try_emplace(std::move(key), family.size());
  if (is_new) family.push_back(std::move(series));
  return family[index->second];
}

void Exposition::Counter(std::string_view name, std::string_view help, Labels labels,
                         double value) {
  Series(MetricType::Counter, name, help, labels).counter.value += value;
}

void Exposition::Gauge(std::string_view name, std::string_view help, Labels labels, double value) {
  Series(MetricType::Gauge, name, help, labels).gauge.value += value;
}

void Exposition::Untyped(std::string_view name, std::string_view help, Labels labels,
                         double value) {
  Series(MetricType::Untyped, name, help, labels).untyped.value += value;
}

void Exposition::Histogram(std::string_view name, std::string_view help, Labels labels,
                           const Distribution& distribution) {
  auto& histogram = Series(MetricType::Histogram, name, help, labels).histogram;
  histogram.sample_sum = distribution.sum;
  for (size_t i = 0; i < distribution.counts.size(); ++i) {
    histogram.sample_count += distribution.counts[i];
    histogram.bucket.push_back({.cumulative_count = histogram.sample_count,
                                .upper_bound = i < distribution.upper_bounds.size()
                                                   ? distribution.upper_bounds[i]
                                                   : std::numeric_limits<double>::infinity()});
  }
}

std::string Exposition::Text() const {
  std::ostringstream text;
  prometheus::TextSerializer().Serialize(text, families_);
  return std::move(text).str();
}

}  // namespace penstock
