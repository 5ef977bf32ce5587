# shellcheck shell=bash
# Sourced wherever the clients are built. Bazel gives each test a new home directory, so the
# package managers keep their caches beside the toolchain instead.
cache=$PENSTOCK_CACHE/clients

export GOCACHE=$cache/go-build GOPATH=$cache/go GOFLAGS="-modcacherw -buildvcs=false" GOTOOLCHAIN=local
export PIP_CACHE_DIR=$cache/pip PIP_DISABLE_PIP_VERSION_CHECK=1 MYPY_CACHE_DIR=$cache/mypy
export npm_config_cache=$cache/npm npm_config_prefer_offline=true npm_config_audit=false \
  npm_config_fund=false npm_config_update_notifier=false
export MAVEN_ARGS="--batch-mode -Dmaven.repo.local=$cache/maven"
export MAVEN_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
# The pinned JDK does not know the certificate authorities that this system has added.
if [[ -f /etc/ssl/certs/java/cacerts ]]; then
  MAVEN_OPTS+=" -Djavax.net.ssl.trustStore=/etc/ssl/certs/java/cacerts"
fi
