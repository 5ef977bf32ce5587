#!/usr/bin/env bash
# The entry point of every e2e_test. Starts in the runfiles' copy of the repository root.
set -euo pipefail

export PYTHONPATH=$PWD
[[ -z ${PENSTOCK_BIN:-} ]] || export PENSTOCK_BIN=$PWD/$PENSTOCK_BIN
export PYTHONPYCACHEPREFIX=$PENSTOCK_CACHE/pycache
exec bazel/with_tools.sh python -m pytest -p no:cacheprovider --rootdir="$PWD" \
  --import-mode=importlib --basetemp="$TEST_TMPDIR/pytest" --junitxml="$XML_OUTPUT_FILE" \
  --tb=short --durations=5 -k "${TESTBRIDGE_TEST_ONLY:-}" "$@"
