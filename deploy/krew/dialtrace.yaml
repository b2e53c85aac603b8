# A template: `make krew URL=...` fills it in, as dist/krew/dialtrace.yaml, beside the archive that it names.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: dialtrace
spec:
  version: v$VERSION
  shortDescription: Find who cannot reach whom in the control plane
  description: |
    Traces the connects on one or several nodes with eBPF, joins the traces,
    and says what is broken and where.
  caveats: |
    It needs Python 3.11 or later, and fetches its libraries with pip on first use.
    It starts privileged pods, from an image that you build: set DIALTRACE_IMAGE.
  platforms:
    - selector:
        matchLabels: {os: linux, arch: $ARCH}
      uri: $URL/$ARCHIVE
      sha256: "$SHA256"
      bin: kubectl-dialtrace
