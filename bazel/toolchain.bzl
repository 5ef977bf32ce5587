"""The C++ toolchain: the build environment's GCC, with the flags of the binary that ships."""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "ACTION_NAMES")
load("@bazel_tools//tools/cpp:cc_toolchain_config_lib.bzl", "feature", "flag_group", "flag_set", "tool_path")
load("@deps//:env.bzl", "PREFIX")

_COMPILE_FLAGS = [
    "-std=c++20",
    "-O2",
    # The packaged Abseil is a release build, and its ABI depends on this.
    "-DNDEBUG",
    "-Wall",
    "-Wextra",
    "-Werror",
    # Leaving a field out of a designated initializer is how one asks for its default.
    "-Wno-missing-field-initializers",
    "-fPIE",
    "-fstack-protector-strong",
    "-ffunction-sections",
    "-fdata-sections",
    "-pthread",
    "-pipe",
    "-isystem",
    PREFIX + "/include",
]

_LINK_FLAGS = [
    "-pie",
    "-pthread",
    "-L" + PREFIX + "/lib",
    "-Wl,-rpath," + PREFIX + "/lib",
    "-Wl,--as-needed,--gc-sections,-z,relro,-z,now",
]

_TOOLS = {tool: tool for tool in ["ar", "cpp", "gcov", "ld", "nm", "objcopy", "objdump", "strip"]} | {"gcc": "g++"}

def _flags(name, actions, flags):
    return feature(
        name = name,
        enabled = True,
        flag_sets = [flag_set(actions = actions, flag_groups = [flag_group(flags = flags)])],
    )

def _toolchain_config_impl(ctx):
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        toolchain_identifier = "conda-gcc",
        compiler = "gcc",
        target_cpu = "k8",
        target_libc = "glibc",
        target_system_name = "x86_64-conda-linux-gnu",
        cxx_builtin_include_directories = [PREFIX],
        tool_paths = [
            tool_path(name = name, path = "%s/bin/x86_64-conda-linux-gnu-%s" % (PREFIX, program))
            for name, program in _TOOLS.items()
        ],
        features = [
            _flags("default_compile_flags", [ACTION_NAMES.cpp_compile], _COMPILE_FLAGS),
            _flags("default_link_flags", [ACTION_NAMES.cpp_link_executable], _LINK_FLAGS),
        ],
    )

toolchain_config = rule(implementation = _toolchain_config_impl, provides = [CcToolchainConfigInfo])
