load("//bazel:defs.bzl", "unit_test")

unit_test(
    name = "override_registry_test",
    srcs = ["override_registry_test.cc"],
    data = ["overrides_v1"],
    deps = [
        "//proto:admin",
        "//service/admin:overrides",
        "//service/rules:limit_syntax",
        "@deps//:absl",
    ],
)

unit_test(
    name = "shared_copy_test",
    srcs = ["shared_copy_test.cc"],
    deps = [
        "//service/admin:overrides",
        "//service/base:files",
        "//service/state:text_file",
        "@deps//:absl",
    ],
)

unit_test(
    name = "key_registry_test",
    srcs = ["key_registry_test.cc"],
    deps = [
        "//service/admin:keys",
        "//service/base:files",
        "@deps//:absl",
    ],
)
