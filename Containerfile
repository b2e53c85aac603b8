# podman build -t dialtrace .                     for kernels with BTF, which is nearly all
# podman build -t dialtrace:bcc --target bcc .    adds bcc, for those without
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS runtime
RUN apt-get update \
 && apt-get install -y --no-install-recommends busybox ca-certificates libbpf1 python3 tzdata \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb

# The libraries come before the source, so that only a change to their list fetches them again.
FROM runtime AS lists
COPY pyproject.toml /
RUN mkdir /lists && python3 -c 'import tomllib; project = tomllib.load(open("pyproject.toml", "rb")); \
print(*project["build-system"]["requires"], sep="\n", file=open("/lists/build.txt", "w")); \
print(*project["project"]["dependencies"], sep="\n", file=open("/lists/run.txt", "w"))'

FROM runtime AS build
RUN apt-get update \
 && apt-get install -y --no-install-recommends gcc libc6-dev python3-dev python3-venv
COPY --from=lists /lists /lists
COPY deploy/image/install-libraries /
# Behind a proxy with its own certificate authority: --secret id=ca,src=BUNDLE.
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
 && sh /install-libraries
COPY . /source
RUN /opt/build/bin/pip wheel --no-build-isolation --no-deps --wheel-dir /wheel /source \
 && /opt/build/bin/pip --python /opt/dialtrace/bin/python install --no-deps --no-index /wheel/*.whl \
 && find /opt/dialtrace/lib/*/site-packages/dialtrace -name '*.so' -exec strip {} + \
 && sh /source/deploy/image/gather-root /slim

FROM runtime AS bcc
# bcc compiles on the node, against the node's own kernel headers.
RUN apt-get update \
 && apt-get install -y --no-install-recommends kmod python3-bpfcc xz-utils \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /lib/modules /usr/src \
 && ln -s /host/lib/modules /lib/modules \
 && ln -s /host/usr/src /usr/src
COPY --from=build /opt/dialtrace /opt/dialtrace
ENV PATH=/opt/dialtrace/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8
ENTRYPOINT ["dialtrace"]
CMD ["live"]

# A node in trouble has to pull this, so it holds only what runs.
FROM scratch
COPY --from=build /slim /
COPY --from=build /opt/dialtrace /opt/dialtrace
ENV PATH=/opt/dialtrace/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8
ENTRYPOINT ["dialtrace"]
CMD ["live"]
