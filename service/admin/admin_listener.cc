#include "service/admin/admin_listener.h"

#include <event2/listener.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/passive_listener.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <optional>
#include <utility>

#include "absl/log/check.h"
#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "penstock/v1/admin.grpc.pb.h"
#include "service/admin/access.h"
#include "service/admin/admin.h"
#include "service/api/bearer.h"
#include "service/telemetry/logging.h"
#include "service/transport/accepting.h"
#include "service/transport/listener.h"

namespace penstock {
namespace {

constexpr std::string_view kUnixPrefix = "unix:";
constexpr int kMaxThreads = 16;
constexpr int kMaxRequestBytes = 64 << 10;
constexpr int kIdleMillis = 30'000;
constexpr unsigned kCertificateRefreshSeconds = 2;
constexpr std::chrono::seconds kStopGrace(2);

class AdminService final : public v1::Admin::Service {
 public:
  AdminService(AdminParts parts, std::optional<Digest> token)
      : admin_(std::move(parts)), token_(token) {}

  grpc::Status Explain(grpc::ServerContext* context, const v1::ExplainRequest* request,
                       v1::ExplainResponse* response) override {
    return Answer(*context, *response, [&] { return admin_.Explain(*request); });
  }
  grpc::Status GetUsage(grpc::ServerContext* context, const v1::GetUsageRequest* request,
                        v1::GetUsageResponse* response) override {
    return Answer(*context, *response, [&] { return admin_.GetUsage(*request); });
  }
  grpc::Status ListTopCallers(grpc::ServerContext* context,
                              const v1::ListTopCallersRequest* request,
                              v1::ListTopCallersResponse* response) override {
    return Answer(*context, *response, [&] { return admin_.ListTopCallers(*request); });
  }
  grpc::Status Reset(grpc::ServerContext* context, const v1::ResetRequest* request,
                     v1::ResetResponse* response) override {
    return Answer(*context, *response, [&] { return admin_.Reset(*request, context->peer()); });
  }
  grpc::Status SetOverride(grpc::ServerContext* context, const v1::SetOverrideRequest* request,
                           v1::SetOverrideResponse* response) override {
    return Answer(*context, *response,
                  [&] { return admin_.SetOverride(*request, context->peer()); });
  }
  grpc::Status ClearOverride(grpc::ServerContext* context, const v1::ClearOverrideRequest* request,
                             v1::ClearOverrideResponse* response) override {
    return Answer(*context, *response,
                  [&] { return admin_.ClearOverride(*request, context->peer()); });
  }
  grpc::Status ListOverrides(grpc::ServerContext* context, const v1::ListOverridesRequest* request,
                             v1::ListOverridesResponse* response) override {
    return Answer(*context, *response, [&] { return admin_.ListOverrides(*request); });
  }

 private:
  // Digests are compared, so the time that it takes says nothing of the token.
  bool HasToken(const grpc::ServerContext& context) const {
    const auto header = context.client_metadata().find("authorization");
    return header != context.client_metadata().end() &&
           Digest::Of(BearerToken({header->second.data(), header->second.size()})) == token_;
  }

  template <typename Response, typename Handle>
  grpc::Status Answer(const grpc::ServerContext& context, Response& response, Handle handle) const {
    if (token_ && !HasToken(context)) {
      LOG_EVERY_N_SEC(WARNING, 10)
          << "An admin call lacked the token" << Field("by", context.peer());
      return {grpc::UNAUTHENTICATED, "the admin token is missing or wrong; see --admin-token-file"};
    }
    absl::StatusOr<Response> result = handle();
    if (result.ok()) response = *std::move(result);
    return {static_cast<grpc::StatusCode>(result.status().code()),
            std::string(result.status().message())};
  }

  Admin admin_;
  const std::optional<Digest> token_;
};

std::shared_ptr<grpc::ServerCredentials> Credentials(const TlsFiles& tls) {
  namespace experimental = grpc::experimental;
  if (tls.cert.empty()) return grpc::InsecureServerCredentials();
  experimental::TlsServerCredentialsOptions options(
      std::make_shared<experimental::FileWatcherCertificateProvider>(
          tls.key, tls.cert, tls.client_ca, kCertificateRefreshSeconds));
  options.watch_identity_key_cert_pairs();
  if (!tls.client_ca.empty()) {
    options.watch_root_certs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return experimental::TlsServerCredentials(options);
}

// The socket's mode says the same, but is set only once the socket listens.
bool IsOwnerOrRoot(int fd) {
  ucred peer = {};
  socklen_t size = sizeof peer;
  return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         (peer.uid == geteuid() || peer.uid == 0);
}

class Listening final : public AdminListener {
 public:
  Listening(EventLoop& loop, std::unique_ptr<transport::Listener> socket, TlsFiles tls,
            AdminParts parts, std::optional<Digest> token)
      : tls_(std::move(tls)),
        service_(std::move(parts), token),
        socket_(std::move(socket)),
        acceptor_(evconnlistener_new(loop.base(), &OnAccept, this, LEV_OPT_CLOSE_ON_EXEC,
                                     /*backlog=*/0, socket_->fd()),
                  &evconnlistener_free),
        backoff_(loop, acceptor_.get(), counters_) {}

  ~Listening() override {
    if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now() + kStopGrace);
  }

  const std::string& address() const override { return socket_->address(); }

 private:
  static void OnAccept(evconnlistener* /*acceptor*/, int fd, sockaddr* peer, int /*size*/,
                       void* self) {
    transport::UniqueFd connection(fd);
    if (peer->sa_family == AF_UNIX && !IsOwnerOrRoot(fd)) return;
    static_cast<Listening*>(self)->Adopt(std::move(connection));
  }

  void Adopt(transport::UniqueFd connection) {
    if (server_ == nullptr) StartServer();
    if (passive_->AcceptConnectedFd(connection.get()).ok()) connection.Release();
    backoff_.RestIfScarce();
  }

  // At the first connection: most instances never see one, and can do without the threads.
  void StartServer() {
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.experimental().AddPassiveListener(Credentials(tls_), passive_);
    builder.RegisterService(&service_);
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxThreads));
    builder.SetSyncServerOption(grpc::ServerBuilder::NUM_CQS, 1);
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kIdleMillis);
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kIdleMillis);
    server_ = builder.BuildAndStart();
    CHECK(server_ != nullptr) << "cannot start the admin service";
  }

  const TlsFiles tls_;
  AdminService service_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<grpc::experimental::PassiveListener> passive_;
  std::unique_ptr<transport::Listener> socket_;
  std::unique_ptr<evconnlistener, decltype(&evconnlistener_free)> acceptor_;
  transport::Counters counters_;
  transport::AcceptBackoff backoff_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<AdminListener>> AdminListener::Open(EventLoop& loop, Options options,
                                                                   AdminParts parts) {
  const bool is_unix = options.address.starts_with(kUnixPrefix);
  if (is_unix) options.tls = {};
  const bool checks_certificates = !options.tls.cert.empty() && !options.tls.client_ca.empty();
  if (!is_unix && options.token_file.empty() && !checks_certificates) {
    return absl::InvalidArgumentError("over TCP it needs --admin-token-file or --tls-client-ca");
  }
  std::optional<Digest> token;
  if (!options.token_file.empty()) {
    const absl::StatusOr<std::string> text = ReadAdminToken(options.token_file);
    if (!text.ok()) return text.status();
    token = Digest::Of(*text);
  }

  auto socket = transport::Listener::Open(options.address);
  if (!socket.ok()) return socket.status();
  if (is_unix) {
    const std::string path = (*socket)->address().substr(kUnixPrefix.size());
    if (chmod(path.c_str(), S_IRUSR | S_IWUSR) != 0) return absl::ErrnoToStatus(errno, path);
  }
  return std::make_unique<Listening>(loop, *std::move(socket), std::move(options.tls),
                                     std::move(parts), token);
}

}  // namespace penstock
