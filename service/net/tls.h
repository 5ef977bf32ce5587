#pragma once

#include <openssl/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "service/net/tls_files.h"

namespace penstock::net {

enum class TlsMode : uint8_t {
  // Every client must use TLS and HTTP/2. If there is an authority, it must show a certificate.
  kGrpc,
  // A client may leave out its certificate or speak plain text, as probes and scrapers do. The
  // handler then decides what it may ask.
  kHttp,
};

// The server's side of one TLS connection. It does no I/O of its own.
class TlsSession {
 public:
  TlsSession(SSL_CTX* context, TlsMode mode);
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;
  ~TlsSession();

  // Replaces `plain` with the text of the records that `received` completes. Returns false once the
  // session has failed or the peer has ended it.
  bool Decrypt(std::string_view received, std::string& plain);

  // Adds `plain` to the output. Call it only after Decrypt has given some plain text.
  void Encrypt(std::string_view plain);

  // Tells the peer that nothing more will be sent.
  void End();

  // Returns the bytes that the methods above have made for the peer, until they are cleared.
  std::string_view output() const;
  void ClearOutput();

  bool established() const;
  bool has_client_certificate() const;

  // Returns whether these are the peer's first bytes, are plain text, and the mode allows that.
  bool AllowsPlainText(std::string_view received) const;

 private:
  SSL* ssl_;
  TlsMode mode_;
};

// The certificate that new connections get. Belongs to one thread, but its
// sessions may move to another, and may outlive it.
class TlsContext {
 public:
  TlsContext(TlsFiles files, TlsMode mode);
  TlsContext(const TlsContext&) = delete;
  TlsContext& operator=(const TlsContext&) = delete;
  ~TlsContext();

  // Loads the files, unless they are as the last call found them. On an error
  // the certificate that was loaded before stays in use.
  absl::Status Refresh();

  // Call it only after a Refresh has succeeded.
  std::unique_ptr<TlsSession> NewSession() const;

 private:
  TlsFiles files_;
  TlsMode mode_;
  std::string last_contents_;
  SSL_CTX* context_ = nullptr;
};

// Returns whether some authority's key is in both PEM files, so that both accept its clients.
bool ShareAnAuthority(const std::string& first_path, const std::string& second_path);

}  // namespace penstock::net
