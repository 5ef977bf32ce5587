package(default_visibility = ["//visibility:private"])
