package(default_visibility = [
    "//service/limiter:__pkg__",
    "//service/planning:__pkg__",
    "//service/server:__pkg__",
    "//service/state:__pkg__",
    "//service/store/redis:__pkg__",
    "//tests:__subpackages__",
])

cc_library(
    name = "store",
    hdrs = ["store.h"],
    deps = [
        "//service/algorithms",
        "//service/base:time",
        "@deps//:absl",
    ],
)

cc_library(
    name = "memory_store",
    srcs = [
        "bucket_table.cc",
        "bucket_table.h",
        "memory_store.cc",
        "slot.cc",
        "slot.h",
    ],
    hdrs = ["memory_store.h"],
    deps = [
        ":store",
        "//service/algorithms",
        "//service/base:clock",
        "//service/base:digest",
        "@deps//:absl",
    ],
)

cc_library(
    name = "prefetching_store",
    srcs = ["prefetching_store.cc"],
    hdrs = ["prefetching_store.h"],
    deps = [
        ":memory_store",
        ":store",
        "//service/base:event_loop",
    ],
)
