package(default_visibility = [
    "//service/config:__subpackages__",
    "//service/rules/compile:__pkg__",
    "//tests:__subpackages__",
])

# Rules as a source wrote them, in no particular format.
cc_library(
    name = "spec",
    srcs = ["diagnostics.cc"],
    hdrs = [
        "descriptor_spec.h",
        "diagnostics.h",
        "limit_spec.h",
        "policy_spec.h",
    ],
    deps = [
        "//service/rules",
        "//service/rules:spelling",
        "@deps//:absl",
    ],
)
