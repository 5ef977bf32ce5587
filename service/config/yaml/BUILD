package(default_visibility = [
    "//service:__subpackages__",
    "//tests:__subpackages__",
])

# Reads the text of rule files.
cc_library(
    name = "yaml",
    srcs = [
        "condition_reader.cc",
        "descriptor_loader.cc",
        "descriptor_syntax.cc",
        "file_reader.cc",
        "go_yaml.cc",
        "go_yaml.h",
        "limit_reader.cc",
        "plan_reader.cc",
        "policy_loader.cc",
        "rule_file.cc",
        "without_keys.cc",
        "yaml.cc",
    ],
    hdrs = [
        "condition_reader.h",
        "descriptor_loader.h",
        "descriptor_syntax.h",
        "file_reader.h",
        "limit_reader.h",
        "plan_reader.h",
        "policy_loader.h",
        "rule_file.h",
        "without_keys.h",
        "yaml.h",
    ],
    deps = [
        "//service/algorithms:limit",
        "//service/base:digest",
        "//service/rules",
        "//service/rules:limit_syntax",
        "//service/rules:spelling",
        "//service/rules/compile:load_options",
        "//service/rules/match",
        "@deps//:absl",
        "@deps//:protobuf",
        "@deps//:yaml",
    ],
)
