"""CI's last line counts real results, and no kind of failure goes uncounted."""

import json
import subprocess

import pytest

PASSING = '<testcase name="a"/><testcase name="b"/>'


def tally(directory, status):
    (directory / "stage.status").write_text(f"{status}\n")
    result = subprocess.run(["python", ".ci/tally.py", directory], capture_output=True, text=True)
    return result.stdout.splitlines()[-1], result.returncode


@pytest.mark.parametrize(
    ("cases", "target", "status", "expected"),
    [
        (PASSING, "PASSED", 0, ("2 passed, 0 failed", 0)),
        (PASSING + "<testcase><skipped/></testcase>", "PASSED", 0, ("2 passed, 0 failed", 0)),
        (PASSING + "<testcase><failure/></testcase>", "FAILED", 3, ("2 passed, 1 failed", 1)),
        pytest.param(PASSING, "FAILED", 3, ("2 passed, 1 failed", 1), id="a leak at exit"),
        pytest.param(PASSING, "PASSED", 1, ("2 passed, 1 failed", 1), id="a broken build"),
        pytest.param("", "PASSED", 0, ("0 passed, 0 failed", 1), id="nothing ran"),
    ],
)
def test_counts_test_cases(tmp_path, cases, target, status, expected):
    report = tmp_path / "test.xml"
    report.write_text(f"<testsuites><testsuite>{cases}</testsuite></testsuites>")
    run = {"status": target, "testActionOutput": [{"name": "test.xml", "uri": report.as_uri()}]}
    event = {"id": {"testResult": {"label": "//a"}}, "testResult": run}
    (tmp_path / "stage.events").write_text(json.dumps(event))
    assert tally(tmp_path, status) == expected


def test_counts_linters(tmp_path):
    (tmp_path / "stage.log").write_text("lint: ruff passed\na.cc: error\nlint: clang-tidy failed\n")
    assert tally(tmp_path, 1) == ("1 passed, 1 failed", 1)
