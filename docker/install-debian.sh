#!/bin/sh
# Installs Debian packages, given by name or as the paths of lists. Downloads stay in /cache.
set -eu
packages=$(for given; do case $given in /*) grep -v '^#' "$given" ;; *) echo "$given" ;; esac; done)
mkdir -p /cache/archives/partial /cache/lists/partial
apt() {
  DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3 -o Dpkg::Use-Pty=0 \
    -o Dir::Cache=/cache -o Dir::State::Lists=/cache/lists "$@"
}
apt update
# shellcheck disable=SC2046,SC2086
apt install -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
  -o 'Dpkg::Options::=--path-exclude=/usr/share/doc/*' \
  -o 'Dpkg::Options::=--path-include=/usr/share/doc/*/copyright' \
  -o 'Dpkg::Options::=--path-exclude=/usr/share/locale/*/*' \
  $(echo $packages | tr -d '\r') >/tmp/apt.log || { tail -n 40 /tmp/apt.log; exit 1; }
rm /tmp/apt.log
