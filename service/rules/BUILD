package(default_visibility = [
    "//service/admin:__pkg__",
    "//service/api:__pkg__",
    "//service/dashboard:__pkg__",
    "//service/limiter:__pkg__",
    "//service/observe:__subpackages__",
    "//service/server:__pkg__",
    "//service/state:__pkg__",
    "//service/tools:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "spelling",
    srcs = ["spelling.cc"],
    hdrs = ["spelling.h"],
    deps = [
        "@deps//:absl",
        "@deps//:protobuf",
    ],
)

cc_library(
    name = "limit_syntax",
    srcs = ["limit_syntax.cc"],
    hdrs = ["limit_syntax.h"],
    deps = [
        ":spelling",
        "//service/algorithms:limit",
        "//service/base:time",
        "@deps//:absl",
    ],
)

# Addresses, paths and patterns, and finding them among many.
cc_library(
    name = "matchers",
    srcs = [
        "address.cc",
        "endpoints.cc",
        "route_syntax.cc",
        "route_syntax.h",
        "target.cc",
        "wildcards.cc",
    ],
    hdrs = [
        "address.h",
        "endpoints.h",
        "target.h",
        "wildcards.h",
    ],
    deps = [
        ":spelling",
        "@deps//:absl",
    ],
)

cc_library(
    name = "yaml",
    srcs = [
        "file_reader.cc",
        "limit_reader.cc",
        "yaml.cc",
    ],
    hdrs = [
        "file_reader.h",
        "limit_reader.h",
        "yaml.h",
    ],
    visibility = ["//service/admin:__pkg__"],
    deps = [
        ":limit_syntax",
        ":spelling",
        "//service/algorithms:limit",
        "@deps//:absl",
        "@deps//:yaml",
    ],
)

cc_library(
    name = "rules",
    srcs = [
        "api_key.cc",
        "buckets.cc",
        "buckets.h",
        "call.cc",
        "call_facts.cc",
        "call_facts.h",
        "condition_reader.cc",
        "condition_reader.h",
        "conditions.h",
        "descriptor_loader.cc",
        "descriptor_loader.h",
        "descriptor_model.h",
        "descriptor_syntax.cc",
        "descriptor_syntax.h",
        "descriptor_tree.cc",
        "fresh_limits.cc",
        "go_yaml.cc",
        "go_yaml.h",
        "plan_reader.cc",
        "plan_reader.h",
        "policy.cc",
        "policy_caller.cc",
        "policy_loader.cc",
        "policy_loader.h",
        "policy_model.h",
        "policy_text.cc",
        "policy_upgrade.cc",
        "rule.cc",
        "rule_files.cc",
        "rule_index.cc",
        "rule_index.h",
        "rule_set.cc",
        "summary.cc",
        "watcher.cc",
        "without_keys.cc",
    ],
    hdrs = [
        "api_key.h",
        "call.h",
        "descriptor_tree.h",
        "fresh_limits.h",
        "overrides.h",
        "policy.h",
        "rule.h",
        "rule_files.h",
        "rule_set.h",
        "summary.h",
        "watcher.h",
        "without_keys.h",
    ],
    deps = [
        ":limit_syntax",
        ":matchers",
        ":spelling",
        ":yaml",
        "//service/algorithms:limit",
        "//service/base:clock",
        "//service/base:digest",
        "//service/base:files",
        "//service/base:text",
        "//service/base:time",
        "@deps//:absl",
        "@deps//:json",
        "@deps//:protobuf",
        "@deps//:yaml",
    ],
)
