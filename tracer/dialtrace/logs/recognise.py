"""Tell text and dumps from the other kinds of input."""

from pathlib import Path

from dialtrace.cluster.saved_text import encoding_of

ZIP_MAGIC = b"PK\x03\x04"


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def is_text(head: bytes) -> bool:
    """Whether a file that starts so, once decompressed, is text or an archive that may hold some."""
    return head.startswith(ZIP_MAGIC) or is_tar(head) or encoding_of(head) is not None


def is_dump(directory: str) -> bool:
    from dialtrace.logs.layouts import DUMP_SIGNS

    # A must-gather has a folder for each image, and an unpacked archive may add one more.
    signs = (above + sign for above in ("", "*/", "*/*/") for sign in DUMP_SIGNS)
    return any(next(Path(directory).glob(sign), None) for sign in signs)
