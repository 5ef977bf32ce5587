cc_binary(
    name = "penstock",
    visibility = ["//visibility:public"],
    deps = ["//service/cli:main"],
)
