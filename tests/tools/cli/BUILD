load("//bazel:defs.bzl", "unit_test")

unit_test(
    name = "cli_test",
    srcs = [
        "ratelimit_env_test.cc",
        "serve_flags_test.cc",
        "terminal_test.cc",
    ],
    deps = [
        "//service/tools/cli:chart",
        "//service/tools/cli:command",
        "//service/tools/cli:ratelimit_env",
        "//service/tools/cli:terminal",
    ],
)
