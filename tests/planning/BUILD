load("//bazel:defs.bzl", "e2e_test", "unit_test")

cc_library(
    name = "text_source",
    testonly = True,
    hdrs = ["text_source.h"],
    visibility = ["//tests/fuzz:__pkg__"],
    deps = ["//service/planning:recording"],
)

unit_test(
    name = "planning_test",
    srcs = [
        "recording_test.cc",
        "simulation_test.cc",
        "time_parser_test.cc",
    ],
    deps = [
        ":text_source",
        "//service/base:clock",
        "//service/planning:recording",
        "//service/planning:simulation",
        "//service/rules:limit_syntax",
        "@deps//:absl",
    ],
)

unit_test(
    name = "calculator_test",
    srcs = ["calculator_test.cc"],
    deps = [
        "//service/base:clock",
        "//service/planning:calculator",
        "//service/rules:limit_syntax",
        "@deps//:absl",
    ],
)

cc_binary(
    name = "figures",
    srcs = ["figures.cc"],
    deps = [
        "//service/planning:calculator",
        "//service/rules:limit_syntax",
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
