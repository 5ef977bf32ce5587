package(default_visibility = [
    "//service:__subpackages__",
    "//tests:__subpackages__",
])

# Operators call seldom, so a quick build matters more here than quick code.
COPTS = ["-O1"]

cc_library(
    name = "access",
    srcs = ["access.cc"],
    hdrs = ["access.h"],
    deps = [
        "//service/base:files",
        "@deps//:absl",
    ],
)

cc_library(
    name = "subject",
    srcs = ["subject.cc"],
    hdrs = ["subject.h"],
    copts = COPTS,
    deps = [
        "//proto:admin",
        "//service/base:clock",
        "//service/limiter",
        "//service/observe/history",
        "//service/rules",
        "//service/rules:spelling",
        "@deps//:absl",
    ],
)

cc_library(
    name = "overrides",
    srcs = [
        "local_storage.cc",
        "override_lines.cc",
        "override_lines.h",
        "override_registry.cc",
        "shared_copy.cc",
        "shared_storage.cc",
    ],
    hdrs = [
        "override_registry.h",
        "override_storage.h",
        "shared_copy.h",
    ],
    copts = COPTS,
    deps = [
        "//proto:admin",
        "//service/base:clock",
        "//service/base:digest",
        "//service/base:event_loop",
        "//service/base:files",
        "//service/config/yaml",
        "//service/observe/logging",
        "//service/rules",
        "//service/state:state_dir",
        "//service/state:text_file",
        "//service/store/redis:config",
        "//service/store/redis:map_entry",
        "//service/store/redis:shared_map",
        "//service/upgrade:overrides_v1",
        "//service/upgrade:shared_overrides_v1",
        "@deps//:absl",
        "@deps//:protobuf",
    ],
)

cc_library(
    name = "admin",
    srcs = [
        "admin.cc",
        "admin.h",
        "admin_listener.cc",
        "bucket_access.cc",
        "bucket_access.h",
    ],
    hdrs = [
        "admin_listener.h",
        "admin_parts.h",
    ],
    copts = COPTS,
    deps = [
        ":access",
        ":overrides",
        ":subject",
        "//proto:admin",
        "//service/base:clock",
        "//service/base:event_loop",
        "//service/limiter",
        "//service/net:connections",
        "//service/net:listener",
        "//service/net:tls",
        "//service/observe:telemetry",
        "//service/observe/logging",
        "//service/rpc:raw_service",
        "//service/rules",
        "//service/rules:limit_syntax",
        "//service/rules:spelling",
        "@deps//:absl",
        "@deps//:grpc",
        "@deps//:grpc_reflection",
        "@deps//:protobuf",
    ],
)
