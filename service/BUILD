cc_binary(
    name = "penstock",
    visibility = ["//visibility:public"],
    deps = ["//service/tools/cli:main"],
)
