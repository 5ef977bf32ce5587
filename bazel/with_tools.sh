#!/usr/bin/env bash
# Runs a command with the test environment, $PENSTOCK_TOOLS, ahead of the caller's PATH.
set -euo pipefail

export PATH=$PENSTOCK_TOOLS/bin:$PENSTOCK_TOOLS/sbin:$PATH
export JAVA_HOME=$PENSTOCK_TOOLS/lib/jvm
export PYTHONNOUSERSITE=1
export GOPATH=$PENSTOCK_CACHE/go GOCACHE=$PENSTOCK_CACHE/go/build CGO_ENABLED=0
export ENVOY_BIN=${ENVOY_BIN:-$PENSTOCK_TOOLS/bin/envoy}
unset GOROOT PYTHONHOME
exec "$@"
