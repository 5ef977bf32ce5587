#pragma once

#include "service/config/yaml/file_reader.h"
#include "service/rules/spec/descriptor_spec.h"

namespace penstock {

// Reads a descriptor file, accepting and refusing what envoyproxy/ratelimit does. The result points
// into the reader's document.
DescriptorDomainSpec ReadDescriptors(FileReader& reader);

}  // namespace penstock
