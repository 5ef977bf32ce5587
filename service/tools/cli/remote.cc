#include "service/tools/cli/remote.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/proto_utils.h>
#include <grpcpp/security/credentials.h>

#include <memory>
#include <utility>

#include "absl/log/globals.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "service/base/files.h"
#include "service/tools/cli/terminal.h"

namespace penstock {
namespace {

using google::protobuf::MessageLite;

absl::Status ReadPem(const std::string& path, std::string& pem) {
  if (path.empty()) return absl::OkStatus();
  absl::StatusOr<std::string> content = ReadFile(path);
  if (!content.ok()) return content.status();
  pem = *std::move(content);
  if (pem.find("-----BEGIN ") != std::string::npos) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(path, " is not a PEM file"));
}

bool UsesTls(const Remote& remote) {
  return remote.tls || !remote.tls_ca.empty() || !remote.tls_cert.empty() ||
         !remote.tls_key.empty() || !remote.tls_server_name.empty();
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> Credentials(const Remote& remote) {
  if (!UsesTls(remote)) return grpc::InsecureChannelCredentials();
  if (remote.tls_cert.empty() != remote.tls_key.empty()) {
    return absl::InvalidArgumentError("give both --tls-cert and --tls-key, or neither");
  }
  grpc::SslCredentialsOptions options;
  absl::Status status = ReadPem(remote.tls_ca, options.pem_root_certs);
  status.Update(ReadPem(remote.tls_cert, options.pem_cert_chain));
  status.Update(ReadPem(remote.tls_key, options.pem_private_key));
  if (!status.ok()) return status;
  return grpc::SslCredentials(options);
}

absl::Status WithAdvice(const Remote& remote, const grpc::Status& status, bool connected) {
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  const bool timed_out = code == absl::StatusCode::kDeadlineExceeded;
  if (timed_out && connected) {
    return {code, absl::StrCat("no answer from ", remote.address, " within ",
                               FormatSpan(remote.timeout), "\nAllow more time with --timeout.")};
  }
  if (code == absl::StatusCode::kUnimplemented) {
    return {code, absl::StrCat(remote.address, " does not offer this service\nCheck that ",
                               remote.address_flag, " names the right listener.")};
  }
  if (connected || (code != absl::StatusCode::kUnavailable && !timed_out)) {
    return {code, status.error_message()};
  }
  // The library's message ends with the cause, after its account of the attempts.
  std::string cause =
      timed_out ? "no connection within " + FormatSpan(remote.timeout) : status.error_message();
  if (cause.find("last error: ") != std::string::npos) cause.erase(0, cause.rfind(": ") + 2);
  return {code, absl::StrCat("cannot reach a server at ", remote.address, " (", cause,
                             ")\nStart one with 'penstock serve', or give its address with ",
                             remote.address_flag, ".\n",
                             UsesTls(remote) ? "Check also that it uses TLS, and the --tls flags."
                                             : "If it uses TLS, add --tls or --tls-ca.")};
}

}  // namespace

void Remote::Declare(Flags& flags) {
  flags.Duration({.name = "--timeout", .help = "How long to wait for the answer"}, timeout);
  flags.Switch({.name = "--tls", .help = "Use TLS, trusting the system's authorities"}, tls);
  flags.Text({"--tls-ca", "FILE", "Use TLS, trusting this authority"}, tls_ca);
  flags.Text({"--tls-cert", "FILE", "A client certificate to present"}, tls_cert);
  flags.Text({"--tls-key", "FILE", "Its private key"}, tls_key);
  flags.Text({"--tls-server-name", "NAME", "The name to expect in the server's certificate"},
             tls_server_name);
}

absl::Status Remote::Call(std::string_view method, const MessageLite& request,
                          MessageLite& response) const {
  // The library would log what the returned status says already.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  if (channel == nullptr) {
    const auto credentials = Credentials(*this);
    if (!credentials.ok()) return credentials.status();
    grpc::ChannelArguments arguments;
    // API keys must not go to whatever proxy the shell has set for the web.
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    if (!tls_server_name.empty()) arguments.SetSslTargetNameOverride(tls_server_name);
    channel = grpc::CreateCustomChannel(address.starts_with(':') ? "127.0.0.1" + address : address,
                                        *credentials, arguments);
  }

  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + timeout);
  if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
  grpc::Status status;
  absl::Notification done;
  grpc::TemplatedGenericStub<MessageLite, MessageLite>(channel).UnaryCall(
      &context, std::string(method), {}, &request, &response, [&](grpc::Status result) {
        status = std::move(result);
        done.Notify();
      });
  done.WaitForNotification();
  if (status.ok()) return absl::OkStatus();
  return WithAdvice(*this, status, channel->GetState(false) == GRPC_CHANNEL_READY);
}

}  // namespace penstock
