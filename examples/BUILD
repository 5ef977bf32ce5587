exports_files(glob(["*"]))

filegroup(
    name = "examples",
    srcs = glob(["**"]),
    visibility = ["//visibility:public"],
)
