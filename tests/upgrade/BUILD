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
