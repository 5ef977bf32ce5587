package(default_visibility = ["//tests:__subpackages__"])

cc_library(
    name = "transport",
    srcs = [
        "grpc_port.cc",
        "grpc_port.h",
        "http_connection.cc",
        "http_connection.h",
        "http_port.cc",
        "http_port.h",
        "port.h",
        "transport.cc",
    ],
    hdrs = ["transport.h"],
    visibility = [
        "//service:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":connections",
        ":fast_lane",
        ":library",
        ":listener",
        "//service/api:exchange",
        "//service/base:event_loop",
        "@deps//:absl",
        "@deps//:libevent",
    ],
)

cc_library(
    name = "listener",
    srcs = ["listener.cc"],
    hdrs = [
        "listener.h",
        "unique_fd.h",
    ],
    visibility = [
        "//service:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = ["@deps//:absl"],
)

cc_library(
    name = "connections",
    srcs = [
        "accepting.cc",
        "socket.cc",
        "tls.cc",
        "worker.cc",
    ],
    hdrs = [
        "accepting.h",
        "counters.h",
        "limits.h",
        "socket.h",
        "tls.h",
        "tls_files.h",
        "worker.h",
    ],
    visibility = [
        "//service/admin:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":listener",
        "//service/base:event_loop",
        "//service/base:files",
        "@deps//:absl",
        "@deps//:libevent",
        "@deps//:openssl",
    ],
)

cc_library(
    name = "fast_lane",
    srcs = [
        "block_pool.cc",
        "fast_connection.cc",
        "fast_stream.cc",
        "grpc_wire.cc",
        "h2.cc",
        "relay.cc",
        "request_checker.cc",
        "sent_replies.cc",
    ],
    hdrs = [
        "block_pool.h",
        "fast_connection.h",
        "fast_stream.h",
        "grpc_wire.h",
        "h2.h",
        "relay.h",
        "request_checker.h",
        "sent_replies.h",
    ],
    deps = [
        ":connections",
        "//service/api:exchange",
        "//service/base:event_loop",
        "@deps//:absl",
        "@deps//:nghttp2",
        "@deps//:protobuf",
        "@deps//:zlib",
    ],
)

cc_library(
    name = "library",
    srcs = [
        "library_connection.cc",
        "library_server.cc",
    ],
    hdrs = [
        "library_connection.h",
        "library_server.h",
    ],
    deps = [
        ":connections",
        "//proto:health",
        "//service/api:exchange",
        "//service/base:event_loop",
        "@deps//:absl",
        "@deps//:grpc",
        "@deps//:grpc_reflection",
    ],
)
