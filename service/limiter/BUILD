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
        "//service:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//service/algorithms",
        "//service/base:clock",
        "//service/base:digest",
        "//service/rules",
        "//service/rules:spelling",
        "//service/store",
        "@deps//:absl",
    ],
)
