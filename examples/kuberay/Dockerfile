# capd's image with Ray. Every pod of the cluster runs it.
ARG BASE=capd:shell
FROM ${BASE}
# KubeRay's probes need Ray's dashboard agent, which is in `default`. Add what your environment and
# your agent import. capd's pins keep those from changing its own libraries.
RUN pip install --no-cache-dir -c /capd/image/pins 'ray[default]==2.61.0' openai pillow
