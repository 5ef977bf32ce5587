cc_library(
    name = "cpp",
    srcs = glob(["src/*"]),
    hdrs = ["include/penstock/client.h"],
    includes = ["include"],
    visibility = ["//visibility:public"],
    deps = [
        "//proto:rate_limiter",
        "//proto:rate_limiter_grpc",
        "@deps//:absl",
        "@deps//:grpc",
        "@deps//:protobuf",
    ],
)

filegroup(
    name = "package",
    srcs = glob(["**"]),
    visibility = ["//clients:__subpackages__"],
)

cc_binary(
    name = "driver",
    testonly = True,
    srcs = ["driver.cc"],
    copts = ["-O0"],
    visibility = ["//clients:__subpackages__"],
    deps = [
        ":cpp",
        "@deps//:absl",
        "@deps//:grpc",
        "@deps//:json",
    ],
)
