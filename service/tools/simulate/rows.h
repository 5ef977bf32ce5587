#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "service/tools/simulate/text_input.h"

namespace penstock {

// A CSV file or an access log, as rows of named text.
class Rows {
 public:
  virtual ~Rows() = default;

  // As the file spells them.
  virtual const std::vector<std::string>& columns() const = 0;

  // Reads one record from input that has not ended. `cells` gets one for each column, or none if
  // the record is blank; they last until the next call. An error costs only the record's first
  // line, and quotes none of it.
  virtual absl::Status Next(std::vector<std::string_view>& cells) = 0;
};

// Each of these returns null, having read nothing, unless `input` begins like its format. With
// `insist`, any input is taken for such a log.

// nginx's `combined`, or the common log format that it extends.
std::unique_ptr<Rows> OpenNginxLog(TextInput& input, bool insist);
// Envoy's default.
std::unique_ptr<Rows> OpenEnvoyLog(TextInput& input, bool insist);
// The header is the line, under the separator, that `rank` puts highest and above zero. Lines
// before it are passed over.
std::unique_ptr<Rows> OpenCsv(TextInput& input,
                              absl::FunctionRef<int(const std::vector<std::string>&)> rank);

inline absl::Status RecordTooLong() {
  return absl::InvalidArgumentError("the line is longer than 64 KiB");
}

}  // namespace penstock
