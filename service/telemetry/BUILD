load("//bazel:defs.bzl", "embed_files")

package(default_visibility = [
    "//service:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "logging",
    srcs = ["logging.cc"],
    hdrs = ["logging.h"],
    deps = [
        "//service/base:files",
        "//service/base:text",
        "@deps//:absl",
    ],
)

cc_library(
    name = "history",
    srcs = [
        "history.cc",
        "usage.cc",
        "usage_table.cc",
    ],
    hdrs = [
        "history.h",
        "usage.h",
        "usage_table.h",
    ],
    deps = [
        "//service/base:clock",
        "//service/base:digest",
        "//service/base:time",
        "@deps//:absl",
    ],
)

embed_files(
    name = "dashboard_files",
    srcs = glob(["dashboard/*"]) + [
        "@uplot//:LICENSE",
        "@uplot//:dist/uPlot.iife.min.js",
        "@uplot//:dist/uPlot.min.css",
    ],
    visibility = ["//visibility:private"],
)

cc_library(
    name = "telemetry",
    srcs = [
        "callers.cc",
        "callers.h",
        "collectors.h",
        "dashboard_data.cc",
        "dashboard_data.h",
        "dashboard_site.cc",
        "dashboard_site.h",
        "exposition.cc",
        "exposition.h",
        "metrics.cc",
        "metrics.h",
        "open_leases.cc",
        "open_leases.h",
        "refusal_log.cc",
        "refusal_log.h",
        "rules_status.h",
        "tallies.cc",
        "tallies.h",
        "telemetry.cc",
        "worker_observer.h",
    ],
    hdrs = ["telemetry.h"],
    deps = [
        ":dashboard_files",
        ":history",
        ":logging",
        "//service/api:exchange",
        "//service/base:clock",
        "//service/base:digest",
        "//service/base:event_loop",
        "//service/base:metric_sink",
        "//service/base:text",
        "//service/limiter",
        "//service/rules",
        "//service/rules:limit_syntax",
        "//service/rules:matchers",
        "@deps//:absl",
        "@deps//:json",
        "@deps//:prometheus",
        "@deps//:re2",
        "@deps//:zlib",
    ],
)
