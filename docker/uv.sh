#!/bin/sh
# uv, on the daemon's Python, with the build's cache and its certificates if it was given any.
if [ -s /run/secrets/ca ]; then export SSL_CERT_FILE=/run/secrets/ca; fi
export VIRTUAL_ENV=/capd UV_CACHE_DIR=/cache UV_LINK_MODE=copy UV_COMPILE_BYTECODE_TIMEOUT=0
exec /tools/bin/uv --quiet --no-config "$@"
