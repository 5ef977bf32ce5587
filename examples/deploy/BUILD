filegroup(
    name = "deploy",
    srcs = [
        "Dockerfile",
        "kubernetes.yaml",
        "penstock.service",
    ],
    visibility = ["//visibility:public"],
)
