"""C++ toolchains: GCC for the binary that ships, and Clang for the sanitizers and fuzzers.

Both use the build environment's headers, libraries and linker.
"""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "ACTION_NAMES")
load("@bazel_tools//tools/cpp:cc_toolchain_config_lib.bzl", "feature", "flag_group", "flag_set", "tool_path")
load("@deps//:env.bzl", "PREFIX")

_TARGET = "x86_64-conda-linux-gnu"
_BINUTILS = "%s/bin/%s-" % (PREFIX, _TARGET)
_GCC = _BINUTILS + "g++"
_CLANG = "/bin/clang++-22"

_COMPILE_FLAGS = [
    "-std=c++20",
    # The packaged Abseil is a release build, and its ABI depends on this.
    "-DNDEBUG",
    "-DPROTOBUF_USE_DLLS",
    "-fPIE",
    "-ffunction-sections",
    "-fdata-sections",
    "-pthread",
    "-isystem" + PREFIX + "/include",
]

_LINK_FLAGS = [
    "-pie",
    "-pthread",
    "-L" + PREFIX + "/lib",
    "-Wl,-rpath," + PREFIX + "/lib",
    "-Wl,--as-needed,--gc-sections,-z,relro,-z,now",
]

_GCC_FLAGS = _COMPILE_FLAGS + [
    "-O2",
    "-fno-plt",
    # The default for a struct of a few cache lines is `rep stos`, which is slow to start.
    "-mmemset-strategy=vector_loop:256:noalign,libcall:-1:noalign",
    "-Wall",
    "-Wextra",
    "-Werror",
    # Leaving a field out of a designated initializer is how one asks for its default.
    "-Wno-missing-field-initializers",
    "-fstack-protector-strong",
    "-pipe",
    # GCC is a fifth faster when it collects no garbage below 600 MB.
    "--param=ggc-min-heapsize=600000",
]

_CLANG_DRIVER_FLAGS = [
    "--no-default-config",
    "--target=" + _TARGET,
    "--gcc-toolchain=" + PREFIX,
    "--sysroot=%s/%s/sysroot" % (PREFIX, _TARGET),
]

_CLANG_FLAGS = _CLANG_DRIVER_FLAGS + _COMPILE_FLAGS + [
    # Warnings are clang-tidy's job.
    "-w",
    "-gline-tables-only",
    # Later versions mangle some of Abseil's templates differently from GCC.
    "-fclang-abi-compat=17",
]

def _feature(name, action, flags):
    return feature(
        name = name,
        enabled = True,
        flag_sets = [flag_set(actions = [action], flag_groups = [flag_group(flags = flags)])],
    )

# Bazel's own definition would put each target's -l flags ahead of --as-needed.
_USER_LINK_FLAGS = feature(
    name = "user_link_flags",
    enabled = True,
    flag_sets = [flag_set(
        actions = [ACTION_NAMES.cpp_link_executable],
        flag_groups = [flag_group(flags = ["%{user_link_flags}"], iterate_over = "user_link_flags")],
    )],
)

def _config(ctx, compiler, roots, compile_flags, link_flags, precompiled_header):
    tools = {tool: _BINUTILS + tool for tool in ["ar", "cpp", "gcov", "ld", "nm", "objcopy", "objdump", "strip"]}
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        toolchain_identifier = ctx.label.name,
        compiler = compiler.rpartition("/")[2],
        target_cpu = "k8",
        target_libc = "glibc",
        target_system_name = _TARGET,
        cxx_builtin_include_directories = roots,
        tool_paths = [tool_path(name = name, path = path) for name, path in (tools | {"gcc": compiler}).items()],
        features = [
            _feature("default_compile_flags", ACTION_NAMES.cpp_compile, compile_flags),
            _feature("default_link_flags", ACTION_NAMES.cpp_link_executable, link_flags),
            _USER_LINK_FLAGS,
            precompiled_header,
        ],
    )

# A toolchain's compiler_files are built for the execution platform.
_HEADER = attr.label(allow_single_file = True, cfg = "exec")

def _gcc_config_impl(ctx):
    use = _feature("precompiled_header", ACTION_NAMES.cpp_compile, ["-include", ctx.file.header.path])
    return _config(ctx, _GCC, [PREFIX], _GCC_FLAGS, _LINK_FLAGS, use)

_gcc_config = rule(implementation = _gcc_config_impl, attrs = {"header": _HEADER}, provides = [CcToolchainConfigInfo])

def _clang_config_impl(ctx):
    clang = ctx.var["CLANG"]
    use = _feature("precompiled_header", ACTION_NAMES.cpp_compile, ["-include-pch", ctx.file.header.path])
    link_flags = _CLANG_DRIVER_FLAGS + ["--ld-path=" + _BINUTILS + "ld"] + _LINK_FLAGS + ctx.attr.link_flags
    return _config(ctx, clang + _CLANG, [PREFIX, clang], ctx.attr.compile_flags, link_flags, use)

_clang_config = rule(
    implementation = _clang_config_impl,
    attrs = {
        "compile_flags": attr.string_list(),
        "header": _HEADER,
        "link_flags": attr.string_list(),
    },
    provides = [CcToolchainConfigInfo],
)

def _declare_toolchain(name, config, compiler_files):
    """Declares the toolchain NAME. It is tagged so that `//...` does not set up its compiler."""
    native.cc_toolchain(
        name = name + "_cc",
        all_files = compiler_files,
        compiler_files = compiler_files,
        dwp_files = ":no_files",
        linker_files = ":no_files",
        objcopy_files = ":no_files",
        strip_files = ":no_files",
        tags = ["manual"],
        toolchain_config = config,
    )
    native.toolchain(name = name, toolchain = name + "_cc", toolchain_type = "@bazel_tools//tools/cpp:toolchain_type")

def gcc_toolchain(name):
    """Declares the toolchain NAME.

    Args:
      name: The toolchain's name.
    """
    header = name + ".h"
    on_demand = {"srcs": ["precompiled.h"], "tags": ["manual"]}
    native.genrule(name = name + "_header", outs = [header], cmd = "cp $< $@", **on_demand)

    # GCC takes from this directory the one that was made at the same level as the file it compiles.
    levels = {level: "%s.gch/%s" % (header, level) for level in ["O0", "O1", "O2"]}
    for level, output in levels.items():
        native.genrule(
            name = "%s_header_%s" % (name, level),
            outs = [output],
            cmd = "%s -%s -x c++-header $< -o $@" % (" ".join([_GCC] + _GCC_FLAGS), level),
            **on_demand
        )
    native.filegroup(name = name + "_headers", srcs = [header] + levels.values(), tags = ["manual"])
    _gcc_config(name = name + "_config", header = header, tags = ["manual"])
    _declare_toolchain(name, name + "_config", compiler_files = name + "_headers")

def clang_toolchain(name, flags):
    """Declares a Clang toolchain.

    Args:
      name: The toolchain's name.
      flags: What it compiles and links with.
    """
    on_demand = {"tags": ["manual"], "toolchains": ["@clang//:prefix"]}
    header = name + ".pch"

    # Read from standard input, so that the output names no directory of this checkout.
    native.genrule(
        name = name + "_header",
        srcs = ["precompiled.h"],
        outs = [header],
        cmd = "$(CLANG)%s -fpch-instantiate-templates -x c++-header - -o $@ <$<" % " ".join([_CLANG] + _CLANG_FLAGS + flags),
        **on_demand
    )
    _clang_config(
        name = name + "_config",
        compile_flags = _CLANG_FLAGS + flags,
        header = header,
        link_flags = flags,
        **on_demand
    )
    _declare_toolchain(name, name + "_config", compiler_files = header)
