load("//bazel:defs.bzl", "e2e_test")

filegroup(
    name = "harness",
    srcs = [
        "envoy_proxy.py",
        "harness.py",
        "valkey.py",
        "//docs:planning.md",
        "//examples",
        "//proto:sources",
    ],
    visibility = ["//visibility:public"],
)

[
    e2e_test(
        name = file.removesuffix(".py"),
        srcs = [file],
        data = [":harness"],
    )
    for file in glob(["*_test.py"])
]
