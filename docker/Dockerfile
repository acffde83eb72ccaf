# capd's images: shell, browser, desktop, robot and full. From the repository's root:
#
#   docker build -f docker/Dockerfile --target shell -t capd:shell .
#
# Each target has three kinds of layer, those that change least first: Debian's packages, Python's,
# and capd. Sessions see /usr, /etc, /var and /opt, so the daemon lives in /capd and an environment
# in /env. Behind a proxy that signs its own certificates, add: --secret id=ca,src=BUNDLE.crt
ARG BASE=docker.io/library/debian:bookworm-slim

# Debian's packages.

FROM ${BASE} AS shell-system
COPY docker/install-debian.sh scripts/packages/image/shell.txt /capd/image/
RUN --mount=type=cache,id=capd-apt,target=/cache,sharing=locked \
    /capd/image/install-debian.sh tini /capd/image/shell.txt && python3 -m venv /capd
ENV PATH=/capd/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8
EXPOSE 7433
HEALTHCHECK --interval=10s --timeout=6s --start-period=120s \
    CMD ["/capd/bin/python", "-I", "-S", "/capd/health.py"]
ENTRYPOINT ["/usr/bin/tini", "--", "/capd/entrypoint.sh"]
CMD []

FROM shell-system AS browser-system
COPY scripts/packages/image/browser.txt /capd/image/
RUN --mount=type=cache,id=capd-apt,target=/cache,sharing=locked \
    /capd/image/install-debian.sh /capd/image/browser.txt

FROM shell-system AS robot-system
COPY scripts/packages/image/robot.txt /capd/image/
RUN --mount=type=cache,id=capd-apt,target=/cache,sharing=locked \
    /capd/image/install-debian.sh /capd/image/robot.txt

FROM shell-system AS desktop-system
COPY scripts/packages/image/desktop.txt /capd/image/
RUN --mount=type=cache,id=capd-apt,target=/cache,sharing=locked \
    /capd/image/install-debian.sh /capd/image/desktop.txt

FROM desktop-system AS full-system
COPY scripts/packages/image/ /capd/image/
RUN --mount=type=cache,id=capd-apt,target=/cache,sharing=locked \
    /capd/image/install-debian.sh /capd/image/*.txt

# What the targets take from the source. No target holds these stages' layers.

FROM shell-system AS tools
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
 && pip install --quiet --no-cache-dir --target /tools uv==0.13.15
COPY docker/uv.sh /tools/uv.sh

# A target's libraries are installed again only when its own list comes out different.
FROM tools AS pins
COPY pyproject.toml requirements.lock /source/
RUN --mount=type=cache,id=capd-uv,target=/cache --mount=type=secret,id=ca \
    pin() { target=$1; shift; /tools/uv.sh pip compile --no-header --no-annotate --extra=mcp \
      --extra=metrics --extra=ssh "$@" -c /source/requirements.lock /source/pyproject.toml \
      -o "/$target.pins"; } \
 && pin shell \
 && pin browser --extra=browser \
 && pin desktop --extra=desktop \
 && pin robot --extra=robot --extra=hardware \
 && pin full --extra=browser --extra=desktop --extra=robot --extra=hardware

FROM tools AS package
COPY . /source
RUN --mount=type=cache,id=capd-uv,target=/cache --mount=type=secret,id=ca \
    cd /source && /tools/uv.sh pip install --no-deps --compile-bytecode --prefix /out . \
 && cp -L docker/entrypoint.sh docker/health.py docker/seccomp.json /out/ \
 && cp -r examples/workbench /out/workbench && cp docker/workbench_part.py /out/workbench/part.py \
 && chmod -R a+rX /out

# The targets. The last is the default.

FROM shell-system AS shell
ENV CAPD_IMAGE_TARGET=shell
COPY --from=pins /shell.pins /capd/image/pins
RUN --mount=type=cache,id=capd-uv,target=/cache --mount=type=secret,id=ca \
    --mount=type=bind,from=tools,source=/tools,target=/tools \
    /tools/uv.sh pip install --no-deps --compile-bytecode -r /capd/image/pins
COPY --from=package /out /capd

FROM browser-system AS browser
ENV CAPD_IMAGE_TARGET=browser
COPY --from=pins /browser.pins /capd/image/pins
RUN --mount=type=cache,id=capd-uv,target=/cache --mount=type=secret,id=ca \
    --mount=type=bind,from=tools,source=/tools,target=/tools \
    /tools/uv.sh pip install --no-deps --compile-bytecode -r /capd/image/pins
COPY --from=package /out /capd

FROM desktop-system AS desktop
ENV CAPD_IMAGE_TARGET=desktop
COPY --from=pins /desktop.pins /capd/image/pins
RUN --mount=type=cache,id=capd-uv,target=/cache --mount=type=secret,id=ca \
    --mount=type=bind,from=tools,source=/tools,target=/tools \
    /tools/uv.sh pip install --no-deps --compile-bytecode -r /capd/image/pins
COPY --from=package /out /capd

FROM robot-system AS robot
ENV CAPD_IMAGE_TARGET=robot
COPY --from=pins /robot.pins /capd/image/pins
RUN --mount=type=cache,id=capd-uv,target=/cache --mount=type=secret,id=ca \
    --mount=type=bind,from=tools,source=/tools,target=/tools \
    /tools/uv.sh pip install --no-deps --compile-bytecode -r /capd/image/pins
COPY --from=package /out /capd

FROM full-system AS full
ENV CAPD_IMAGE_TARGET=full
COPY --from=pins /full.pins /capd/image/pins
RUN --mount=type=cache,id=capd-uv,target=/cache --mount=type=secret,id=ca \
    --mount=type=bind,from=tools,source=/tools,target=/tools \
    /tools/uv.sh pip install --no-deps --compile-bytecode -r /capd/image/pins
COPY --from=package /out /capd
