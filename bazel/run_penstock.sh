#!/usr/bin/env bash
# Runs the binary for `./bazelw run`, from the caller's directory so that relative paths work.
set -euo pipefail

binary=$(realpath service/penstock)
if [[ ${1:-} == serve ]]; then
  # A default, which --config replaces. It is the checkout's own file, so that edits are reloaded.
  export PENSTOCK_CONFIG=${PENSTOCK_CONFIG:-$BUILD_WORKSPACE_DIRECTORY/examples/policy.yaml}
fi
cd "$BAZELW_CALLER_DIRECTORY"
exec "$binary" "$@"
