package(default_visibility = [
    "//service/config:__subpackages__",
    "//service/limiter:__pkg__",
    "//service/rules:__subpackages__",
    "//service/state:__pkg__",
    "//service/store:__subpackages__",
    "//service/tools:__subpackages__",
    "//service/upgrade:__pkg__",
    "//tests:__subpackages__",
])

cc_library(
    name = "limit",
    srcs = [
        "bucket_name.cc",
        "limit.cc",
    ],
    hdrs = [
        "bucket_name.h",
        "limit.h",
        "schedule.h",
        "wide.h",
    ],
    deps = [
        "//service/base:digest",
        "//service/base:time",
        "@deps//:absl",
    ],
)

cc_library(
    name = "algorithms",
    srcs = [
        "arithmetic.h",
        "backlog.cc",
        "backlog.h",
        "bucket.cc",
        "concurrency.cc",
        "fixed_window.cc",
        "leaky_bucket.cc",
        "ledger.cc",
        "ledger.h",
        "merge.cc",
        "settle.cc",
        "sliding_counter.cc",
        "sliding_log.cc",
        "token_bucket.cc",
    ],
    hdrs = [
        "bucket.h",
        "charge.h",
        "merge.h",
        "settle.h",
    ],
    deps = [
        ":limit",
        "//service/base:digest",
        "//service/base:time",
        "@deps//:absl",
    ],
)
