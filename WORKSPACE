workspace(name = "penstock")

load("//bazel:repositories.bzl", "penstock_repositories")

penstock_repositories()

register_toolchains("//bazel/toolchain:gcc")
