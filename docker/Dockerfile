# Serves the workbench. From the repository's root:
#
#   docker build -f docker/Dockerfile -t capd .
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS system
COPY scripts/packages/base.txt /tmp/packages.txt
RUN apt-get update \
 && grep -v '^#' /tmp/packages.txt \
  | DEBIAN_FRONTEND=noninteractive xargs apt-get install -y --no-install-recommends tini \
 && rm -rf /var/lib/apt/lists/* /tmp/packages.txt

FROM system AS build
COPY requirements.lock pyproject.toml README.md LICENSE /source/
COPY src /source/src
COPY capabilities /source/capabilities
COPY daemon /source/daemon
COPY harnesses /source/harnesses
COPY protos /source/protos
# Behind a proxy that signs its own certificates, pass: --secret id=ca,src=BUNDLE.crt
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
 && python3 -m venv /capd \
 && /capd/bin/pip install --no-cache-dir -c /source/requirements.lock '/source[browser,desktop,hardware,robot,mcp,ssh]'

FROM system
# Sessions see /usr, /etc, /var and /opt, so the daemon and the environment live elsewhere.
COPY --from=build /capd /capd
COPY examples/workbench /env
ENV PATH=/capd/bin:$PATH
EXPOSE 7433
ENTRYPOINT ["tini", "--", "capd"]
CMD ["serve", "/env/env.py", "--listen", "0.0.0.0:7433"]
