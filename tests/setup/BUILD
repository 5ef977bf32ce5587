load("//bazel:defs.bzl", "e2e_test", "embed_files", "unit_test")

embed_files(
    name = "sample",
    testonly = True,
    srcs = ["sample_file.txt"],
)

unit_test(
    name = "embed_test",
    srcs = ["embed_test.cc"],
    deps = [":sample"],
)

e2e_test(
    name = "tools_test",
    srcs = ["test_tools.py"],
    server = None,
)
