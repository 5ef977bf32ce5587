package(default_visibility = [
    "//service:__subpackages__",
    "//tests:__subpackages__",
])

# Finds, reads and watches rule files.
cc_library(
    name = "files",
    srcs = [
        "rule_files.cc",
        "watcher.cc",
    ],
    hdrs = [
        "rule_files.h",
        "watcher.h",
    ],
    deps = [
        "//service/base:digest",
        "//service/base:files",
        "//service/config:rule_source",
        "//service/config/yaml",
        "//service/rules/compile:load_options",
        "//service/rules/match",
        "@deps//:absl",
    ],
)
