load("//bazel:defs.bzl", "unit_test")

unit_test(
    name = "cli_test",
    srcs = [
        "ratelimit_env_test.cc",
        "serve_flags_test.cc",
        "terminal_test.cc",
    ],
    deps = [
        "//service/cli:chart",
        "//service/cli:command",
        "//service/cli:ratelimit_env",
        "//service/cli:terminal",
    ],
)
