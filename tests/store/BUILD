cc_library(
    name = "store_contract",
    testonly = True,
    srcs = ["store_contract.cc"],
    hdrs = ["store_contract.h"],
    visibility = [":__subpackages__"],
    deps = [
        "//service/base:clock",
        "//service/store",
        "@deps//:gtest",
    ],
    alwayslink = True,
)
