"""Counts the results that .ci/run left in a directory, and exits with 1 if anything failed.

For each stage it reads STAGE.status (the exit status), and either STAGE.events (Bazel's build
events, from which it counts test cases) or STAGE.log (the output of .ci/lint).
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree

# The name of a test case or a linter, and "passed", "failed" or "skipped".
Result = tuple[str, str]


def cases(label: str, run: dict[str, Any]) -> Iterator[Result]:
    for output in run.get("testActionOutput", []):
        if output["name"] != "test.xml":
            continue
        for case in ElementTree.parse(unquote(urlparse(output["uri"]).path)).iter("testcase"):
            tags = {child.tag for child in case}
            name = f"{label} {case.get('classname', '')}.{case.get('name')}"
            if tags & {"failure", "error"}:
                yield name, "failed"
            elif "skipped" in tags or case.get("status") == "notrun":
                yield name, "skipped"
            else:
                yield name, "passed"


def at_least_one_failure(name: str, succeeded: bool, results: list[Result]) -> list[Result]:
    """A crash, a leak or a broken build fails a run without failing any of its cases."""
    if succeeded or any(outcome == "failed" for _, outcome in results):
        return results
    return [*results, (name, "failed")]


def bazel_results(events: Path) -> Iterator[Result]:
    for event in map(json.loads, events.read_text().splitlines()):
        if run := event.get("testResult"):
            label = event["id"]["testResult"]["label"]
            passed = run["status"] == "PASSED"
            yield from at_least_one_failure(label, passed, list(cases(label, run)))
        elif "completed" in event and not event["completed"].get("success"):
            yield f"{event['id']['targetCompleted']['label']} (does not build)", "failed"


def stage_results(status: Path) -> list[Result]:
    events, log = status.with_suffix(".events"), status.with_suffix(".log")
    results: list[Result] = []
    if events.exists():
        results = list(bazel_results(events))
    elif log.exists():
        results = re.findall(r"^lint: (\S+) (passed|failed)$", log.read_text(), re.MULTILINE)
    return at_least_one_failure("the stage itself", status.read_text().strip() == "0", results)


def main(directory: Path) -> int:
    total: Counter[str] = Counter()
    for status in sorted(directory.glob("*.status"), key=lambda path: path.stat().st_mtime_ns):
        results = stage_results(status)
        counts = Counter(outcome for _, outcome in results)
        total += counts
        print(f"{status.stem}: passed {counts['passed']}, failed {counts['failed']}")
        for name, outcome in results:
            if outcome != "passed":
                print(f"  {outcome}: {name}")
    print(f"{total['passed']} passed, {total['failed']} failed")
    return 1 if total["failed"] or not total["passed"] else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
