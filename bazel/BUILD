exports_files([
    "cli11.cc",
    "embed.sh",
    "pytest.sh",
    "with_tools.sh",
])

filegroup(
    name = "set_up",
    srcs = glob(["env/*"]),
    visibility = ["//tests/setup:__pkg__"],
)
