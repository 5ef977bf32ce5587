package(default_visibility = ["//tests:__subpackages__"])

cc_library(
    name = "transport",
    srcs = [
        "grpc_server.cc",
        "grpc_server.h",
        "http_connection.cc",
        "http_connection.h",
        "http_parser.cc",
        "http_parser.h",
        "port.cc",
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
        "@deps//:boost",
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
        "h2.cc",
        "relay.cc",
        "request_checker.cc",
        "sent_replies.cc",
    ],
    hdrs = [
        "block_pool.h",
        "fast_connection.h",
        "fast_stream.h",
        "h2.h",
        "relay.h",
        "request_checker.h",
        "sent_replies.h",
    ],
    deps = [
        ":connections",
        ":grpc_wire",
        "//service/api:exchange",
        "//service/base:event_loop",
        "@deps//:absl",
        "@deps//:nghttp2",
        "@deps//:protobuf",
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
        ":raw_service",
        "//proto:health",
        "//service/api:exchange",
        "//service/base:event_loop",
        "@deps//:absl",
        "@deps//:grpc",
        "@deps//:grpc_reflection",
    ],
)

cc_library(
    name = "grpc_wire",
    srcs = ["grpc_wire.cc"],
    hdrs = ["grpc_wire.h"],
    deps = [
        "//service/base:time",
        "@deps//:absl",
        "@deps//:zlib",
    ],
)

cc_library(
    name = "raw_service",
    srcs = ["raw_service.cc"],
    hdrs = ["raw_service.h"],
    visibility = [
        "//service/admin:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":grpc_wire",
        "@deps//:absl",
        "@deps//:grpc",
    ],
)
