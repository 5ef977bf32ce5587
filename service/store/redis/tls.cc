#include "service/store/redis/tls.h"

#include <hiredis/async.h>
#include <hiredis/hiredis.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "service/base/files.h"

namespace penstock {
namespace {

absl::Status Configure(SSL_CTX* context, const StoreTls::Files& files) {
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  // An encrypted key must fail, not prompt on the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  if (files.ca.empty()) {
    SSL_CTX_set_default_verify_paths(context);
    // The library's own directory is where it was built, not the system's.
    SSL_CTX_load_verify_dir(context, "/etc/ssl/certs");
  } else if (SSL_CTX_load_verify_file(context, files.ca.c_str()) == 1) {
    // Without this flag a chain must end at a root, so `ca` could not name an intermediate.
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
  } else {
    return absl::InvalidArgumentError(absl::StrCat("cannot read PEM certificates from ", files.ca));
  }
  if (!files.cert.empty() &&
      (SSL_CTX_use_certificate_chain_file(context, files.cert.c_str()) != 1 ||
       SSL_CTX_use_PrivateKey_file(context, files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
       SSL_CTX_check_private_key(context) != 1)) {
    return absl::InvalidArgumentError(absl::StrCat("cannot read a certificate from ", files.cert,
                                                   " and its key from ", files.key));
  }
  return absl::OkStatus();
}

SSL* SessionOf(const redisContext* connection) { return static_cast<SSL*>(connection->privctx); }

// hiredis closes a connection that has an error, at its next read or write.
void SetError(redisContext* connection, std::string_view problem) {
  connection->err = REDIS_ERR_IO;
  absl::SNPrintF(connection->errstr, sizeof(connection->errstr), "%s", problem);
}

// Turns OpenSSL's result into hiredis's: the bytes moved, zero to try again, or -1 on failure.
ssize_t Translate(redisContext* connection, int result) {
  if (result > 0) return result;
  const SSL* session = SessionOf(connection);
  const int error = SSL_get_error(session, result);
  if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) return 0;
  if (const auto check = SSL_get_verify_result(session); check != X509_V_OK) {
    SetError(connection,
             absl::StrCat("certificate refused: ", X509_verify_cert_error_string(check)));
  } else {
    const char* reason = ERR_reason_error_string(ERR_get_error());
    SetError(connection, absl::StrCat("TLS: ", reason != nullptr ? reason : "connection closed"));
  }
  return -1;
}

ssize_t Read(redisContext* connection, char* buffer, size_t size) {
  ERR_clear_error();
  return Translate(connection, SSL_read(SessionOf(connection), buffer, static_cast<int>(size)));
}

ssize_t Write(redisContext* connection) {
  ERR_clear_error();
  const auto size = static_cast<int>(sdslen(connection->obuf));
  return Translate(connection, SSL_write(SessionOf(connection), connection->obuf, size));
}

// Runs hiredis's handler of a socket event only once the handshake is over. Until then hiredis
// would keep asking to write while the handshake waits to read.
template <void (*kHandler)(redisAsyncContext*)>
void AfterHandshake(redisAsyncContext* connection) {
  if (SSL* session = SessionOf(&connection->c); SSL_is_init_finished(session) == 0) {
    ERR_clear_error();
    const bool waits = Translate(&connection->c, SSL_do_handshake(session)) == 0;
    const auto& events = connection->ev;
    events.addRead(events.data);
    (waits && SSL_want_read(session) ? events.delWrite : events.addWrite)(events.data);
    if (waits) return;
  }
  kHandler(connection);
}

}  // namespace

StoreTls::StoreTls(Files files) : files_(std::move(files)) {}

absl::Status StoreTls::Reload() {
  const absl::MutexLock reloading(reload_mutex_);
  std::string contents;
  for (const std::string& path : {files_.ca, files_.cert, files_.key}) {
    absl::StrAppend(&contents, ReadFile(path).value_or(""), "\n");
  }
  if (contents == loaded_contents_) return absl::OkStatus();
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  if (absl::Status status = Configure(context.get(), files_); !status.ok()) return status;
  loaded_contents_ = std::move(contents);
  const absl::MutexLock lock(mutex_);
  context_.swap(context);
  return absl::OkStatus();
}

void StoreTls::Secure(redisAsyncContext& connection, const std::string& server_name) const {
  static const redisContextFuncs kFunctions = {
      .close = connection.c.funcs->close,
      .free_privctx = [](void* session) { SSL_free(static_cast<SSL*>(session)); },
      .async_read = AfterHandshake<redisAsyncRead>,
      .async_write = AfterHandshake<redisAsyncWrite>,
      .read = Read,
      .write = Write};
  const absl::MutexLock lock(mutex_);
  SSL* session = SSL_new(context_.get());
  connection.c.privctx = session;
  connection.c.funcs = &kFunctions;
  SSL_set_fd(session, connection.c.fd);
  SSL_set_connect_state(session);
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), server_name.c_str()) == 1) return;
  if (SSL_set1_host(session, server_name.c_str()) != 1) {
    SetError(&connection.c, "TLS: bad server name");
  }
  SSL_set_tlsext_host_name(session, server_name.c_str());
}

}  // namespace penstock
