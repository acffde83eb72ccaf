# Serves the workbench on this machine's loopback, with a sandbox for each session:
#
#   export CAPD_TOKEN=$(openssl rand -hex 24)
#   docker compose -f docker/compose.yaml up --wait
#   capd eval 127.0.0.1:7433 --agent reference
name: capd

services:
  capd:
    image: capd:${CAPD_TARGET:-full}
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: ${CAPD_TARGET:-full}
    ports:
      - 127.0.0.1:${CAPD_PORT:-7433}:7433
    environment:
      - CAPD_TOKEN # without one, the daemon makes one and prints it
    # To serve your own environment instead:
    # volumes:
    #   - /path/to/its/folder:/env:ro
    security_opt:
      - seccomp=./seccomp.json
      - apparmor=unconfined
      - label=disable
      - systempaths=unconfined
    stop_grace_period: 1m
    restart: unless-stopped
