package(default_visibility = [
    "//service/config:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "load_options",
    hdrs = ["load_options.h"],
    visibility = [
        "//service:__subpackages__",
        "//tests:__subpackages__",
    ],
)
