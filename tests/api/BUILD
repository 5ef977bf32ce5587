load("//bazel:defs.bzl", "unit_test")

unit_test(
    name = "grpc_services_test",
    srcs = [
        "descriptor_file_test.cc",
        "policy_test.cc",
        "sidecar.cc",
        "sidecar.h",
    ],
    data = ["descriptor_files.json"],
    deps = [
        "//proto:envoy",
        "//proto:rate_limiter",
        "//service/api:envoy_service",
        "//service/api:native_service",
        "//service/base:clock",
        "//service/store:memory_store",
        "@deps//:absl",
        "@deps//:protobuf",
    ],
)
