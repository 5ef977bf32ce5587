#include "service/telemetry/usage.h"

namespace penstock {

std::string Fingerprint(const Digest& digest) { return digest.Hex().substr(0, kFingerprintDigits); }

}  // namespace penstock
