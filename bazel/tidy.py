"""Runs clang-tidy on the named C++ sources, in parallel. Exits with 1 if it finds anything."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compile_commands import ROOT, database, write


def package_of(file: str) -> str:
    directory = next(parent for parent in Path(file).parents if (ROOT / parent / "BUILD").exists())
    return f"//{directory}:all"


def main(files: list[str]) -> int:
    # The one target that `:all` leaves out, since it needs Clang.
    targets = {"//bazel/toolchain:sanitizer_support", *map(package_of, files)}
    entries, precompiled_header = database(sorted(targets))
    compiled = {entry["file"] for entry in entries}

    with tempfile.TemporaryDirectory() as directory:
        write(entries, Path(directory))
        command = [str(ROOT / "bazelw"), "tool", "clang-tidy", "--quiet", "-p", directory]
        command += ["--extra-arg=-include-pch", f"--extra-arg={precompiled_header}"]

        def is_clean(file: str) -> bool:
            if file not in compiled:
                print(f"{file}: no Bazel target compiles this file")
                return False
            result = subprocess.run([*command, file], cwd=ROOT, capture_output=True, text=True)
            if result.returncode != 0:
                print(result.stdout or result.stderr, end="", flush=True)
            return result.returncode == 0

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return 0 if all(list(pool.map(is_clean, files))) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
