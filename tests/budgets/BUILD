load("//bazel:defs.bzl", "unit_test")

unit_test(
    name = "budgets_test",
    # A million grants take two minutes under the sanitizers.
    timeout = "long",
    srcs = [
        "deployment.cc",
        "deployment.h",
        "outcomes_test.cc",
        "reservations_test.cc",
    ],
    deps = [
        "//proto:envoy",
        "//proto:rate_limiter",
        "//service/api:envoy_service",
        "//service/api:native_service",
        "//service/base:clock",
        "//service/base:event_loop",
        "//service/config/yaml",
        "//service/limiter",
        "//service/store/memory:memory_store",
        "//service/store/redis:redis_store",
        "//tests/api:recorded_call",
        "//tests/store/redis:valkey",
        "@deps//:absl",
        "@deps//:protobuf",
    ],
)
