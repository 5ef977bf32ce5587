package(default_visibility = [
    "//service:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "limit",
    srcs = ["limit.cc"],
    hdrs = [
        "limit.h",
        "wide.h",
    ],
    deps = [
        "//service/base:time",
        "@deps//:absl",
    ],
)

cc_library(
    name = "algorithms",
    srcs = [
        "arithmetic.h",
        "backlog.h",
        "bucket.cc",
        "concurrency.cc",
        "fixed_window.cc",
        "leaky_bucket.cc",
        "ledger.cc",
        "ledger.h",
        "settle.cc",
        "sliding_counter.cc",
        "sliding_log.cc",
        "token_bucket.cc",
    ],
    hdrs = [
        "bucket.h",
        "charge.h",
        "settle.h",
    ],
    deps = [
        ":limit",
        "//service/base:digest",
        "//service/base:time",
        "@deps//:absl",
    ],
)
