load("//bazel:defs.bzl", "unit_test")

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
