#pragma once

#include <string>

namespace penstock {

// Paths of PEM files, which are read again when they change.
struct TlsFiles {
  bool empty() const { return cert.empty() && key.empty() && client_ca.empty(); }

  // Both empty for plain text.
  std::string cert;
  std::string key;
  // If set, clients must show a certificate that it signed.
  std::string client_ca;
};

}  // namespace penstock
