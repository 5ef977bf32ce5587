"""The layering check refuses an include that a target's direct dependencies do not provide."""

import pytest

from bazel.layering import Target, violations

LIBRARIES = [
    Target("//low:low", srcs=["low/private.h"], hdrs=["low/low.h"], deps=[], includes=[]),
    Target("//mid:mid", srcs=[], hdrs=["mid/mid.h"], deps=["//low:low"], includes=[]),
    Target("//proto:api", srcs=[], hdrs=["proto/v1/api.pb.h"], deps=[], includes=["."]),
]


@pytest.mark.parametrize(
    ("header", "deps", "complaint"),
    [
        ('"top/own.h"', [], None),
        ('"own.h"', [], None),
        ("<vector>", [], None),
        ('"mid/mid.h"', ["//mid:mid"], None),
        ('"v1/api.pb.h"', ["//proto:api"], None),
        ("<event2/event.h>", ["@deps//:libevent"], None),
        ('"low/low.h"', ["//mid:mid"], "//top:top must depend on //low:low"),
        ("<low/low.h>", ["//mid:mid"], "//top:top must depend on //low:low"),
        ('"v1/api.pb.h"', [], "//top:top must depend on //proto:api"),
        ('"absl/log/log.h"', ["//mid:mid"], "//top:top must depend on @deps//:absl"),
        ('"low/private.h"', ["//low:low"], "no target has low/private.h in its hdrs"),
        ('"../low/low.h"', ["//low:low"], "no target has ../low/low.h in its hdrs"),
    ],
)
@pytest.mark.parametrize("file", ["top/top.cc", "top/top.h"])
def test_an_include(tmp_path, file, header, deps, complaint):
    (tmp_path / "top").mkdir()
    (tmp_path / file).write_text(f"// A comment.\n#include {header}\n")
    top = Target("//top:top", ["top/top.cc", "top/own.h"], ["top/top.h"], deps, includes=[])
    expected = [f"{file}:2: {complaint}"] if complaint else []
    assert list(violations([*LIBRARIES, top], tmp_path)) == expected
