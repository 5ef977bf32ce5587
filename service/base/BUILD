package(default_visibility = ["//visibility:public"])

cc_library(
    name = "time",
    hdrs = ["time.h"],
)

cc_library(
    name = "event_loop",
    srcs = ["event_loop.cc"],
    hdrs = ["event_loop.h"],
    deps = [
        ":time",
        "@deps//:absl",
        "@deps//:libevent",
    ],
)
