# podman build -t dialtrace .                     for kernels with BTF, which is nearly all
# podman build -t dialtrace:bcc --target bcc .    adds bcc, for those without
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS runtime
RUN apt-get update \
 && apt-get install -y --no-install-recommends libbpf1 python3 \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
ENV PATH=/opt/dialtrace/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8
ENTRYPOINT ["dialtrace"]
CMD ["live"]

FROM runtime AS build
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates gcc libc6-dev python3-dev python3-venv
COPY . /source
# The system's packages stay visible because bcc can only come from the distribution.
# Behind a proxy with its own certificate authority: --secret id=ca,src=BUNDLE.
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
 && python3 -m venv --system-site-packages /opt/dialtrace \
 && pip install --no-cache-dir /source \
 && pip uninstall -y pip setuptools \
 && cd /opt/dialtrace/lib/python3*/site-packages/pyarrow \
 && rm -rf include src tests *flight*

FROM runtime AS bcc
# bcc compiles on the node, against the node's own kernel headers.
RUN apt-get update \
 && apt-get install -y --no-install-recommends kmod python3-bpfcc xz-utils \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /lib/modules /usr/src \
 && ln -s /host/lib/modules /lib/modules \
 && ln -s /host/usr/src /usr/src
COPY --from=build /opt/dialtrace /opt/dialtrace

FROM runtime
COPY --from=build /opt/dialtrace /opt/dialtrace
