cc_library(
    name = "limiter",
    srcs = [
        "lease.cc",
        "limiter.cc",
        "verdict.cc",
        "verdict.h",
    ],
    hdrs = [
        "decision.h",
        "lease.h",
        "limiter.h",
        "observer.h",
    ],
    visibility = [
        "//service/admin:__pkg__",
        "//service/api:__pkg__",
        "//service/dashboard:__pkg__",
        "//service/observe:__subpackages__",
        "//service/server:__pkg__",
        "//service/tools:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//service/algorithms",
        "//service/algorithms:limit",
        "//service/base:clock",
        "//service/base:digest",
        "//service/rules",
        "//service/rules:spelling",
        "//service/store",
        "@deps//:absl",
    ],
)
