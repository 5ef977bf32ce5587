load("//bazel:defs.bzl", "e2e_test", "embed_files", "fuzz_test", "unit_test")

embed_files(
    name = "sample",
    testonly = True,
    srcs = ["sample_file.txt"],
)

unit_test(
    name = "toolchain_test",
    srcs = [
        "embed_test.cc",
        "sanitizers_test.cc",
    ],
    tags = ["concurrent"],
    deps = [
        ":sample",
        "@deps//:absl",
    ],
)

fuzz_test(
    name = "planted",
    srcs = ["planted_fuzz.cc"],
    corpus = glob(["corpus/*"]),
)

e2e_test(
    name = "set_up_test",
    srcs = ["set_up_test.py"],
    data = ["//bazel:set_up"],
    server = None,
)

e2e_test(
    name = "tally_test",
    srcs = ["tally_test.py"],
    data = ["//.ci:tally.py"],
    server = None,
)

e2e_test(
    name = "layering_test",
    srcs = ["layering_test.py"],
    data = ["//bazel:layering.py"],
    server = None,
)

e2e_test(
    name = "dist_test",
    srcs = ["dist_test.py"],
    data = ["//:dist"],
    server = None,
)

e2e_test(
    name = "run_test",
    srcs = ["run_test.py"],
    data = [
        "//:penstock",
        "//:serve",
        "//examples:policy.yaml",
    ],
    server = None,
)
