load(":toolchain.bzl", "toolchain_config")

exports_files([
    "cli11.cc",
    "embed.sh",
    "pytest.sh",
    "with_tools.sh",
])

toolchain_config(name = "gcc_config")

filegroup(name = "no_files")

cc_toolchain(
    name = "gcc",
    all_files = ":no_files",
    compiler_files = ":no_files",
    dwp_files = ":no_files",
    linker_files = ":no_files",
    objcopy_files = ":no_files",
    strip_files = ":no_files",
    toolchain_config = ":gcc_config",
)

toolchain(
    name = "toolchain",
    toolchain = ":gcc",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)
