package(default_visibility = [
    "//service:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "overrides_v1",
    srcs = ["overrides_v1.cc"],
    hdrs = ["overrides_v1.h"],
    deps = ["@deps//:absl"],
)
