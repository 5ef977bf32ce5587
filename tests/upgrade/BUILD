load("//bazel:defs.bzl", "unit_test")

exports_files(["shared_overrides_v1"])

unit_test(
    name = "overrides_file_test",
    srcs = ["overrides_file_test.cc"],
    data = ["overrides_v1"],
    deps = [
        "//service/admin:overrides",
        "//service/base:digest",
        "//service/base:files",
        "//service/state:state_dir",
    ],
)

unit_test(
    name = "buckets_test",
    srcs = ["buckets_test.cc"],
    data = glob(["v1/**"]),
    deps = [
        "//service/config/files",
        "//service/limiter",
        "//service/state:snapshots",
        "//service/store/memory:prefetching_store",
        "//service/store/redis:redis_store",
        "//service/upgrade:bucket_names_v1",
        "//tests/store/redis:valkey",
        "@deps//:absl",
    ],
)
