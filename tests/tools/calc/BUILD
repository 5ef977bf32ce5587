load("//bazel:defs.bzl", "e2e_test", "unit_test")

unit_test(
    name = "calculator_test",
    srcs = ["calculator_test.cc"],
    deps = [
        "//service/base:clock",
        "//service/rules:limit_syntax",
        "//service/tools/calc:calculator",
        "@deps//:absl",
    ],
)

cc_binary(
    name = "figures",
    srcs = ["figures.cc"],
    deps = [
        "//service/rules:limit_syntax",
        "//service/tools/calc:calculator",
        "@deps//:absl",
    ],
)

e2e_test(
    name = "figures_test",
    srcs = ["figures_test.py"],
    data = [
        ":figures",
        "//docs:algorithms.md",
        "//docs:algorithms.svg",
    ],
    server = None,
)
