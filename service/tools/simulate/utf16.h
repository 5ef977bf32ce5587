#pragma once

#include <memory>

#include "service/tools/simulate/text_input.h"

namespace penstock {

// Returns the text of `source`, which must outlive it, as UTF-8. It is converted if it begins with
// the byte-order mark of UTF-16, as a spreadsheet's "Unicode text" does.
std::unique_ptr<ByteSource> AsUtf8(ByteSource& source);

}  // namespace penstock
