"""All the text that a bundle holds, and which of some original words are in it."""

import io
import re
import zipfile

import pyarrow.parquet as pq

from dialtrace.report.rows import json_lines


def all_text(path):
    """Of every member and its name; for Parquet, of every value, the metadata and the statistics."""
    with zipfile.ZipFile(path) as archive:
        texts = archive.namelist()
        for name in archive.namelist():
            content = archive.read(name)
            if content.startswith(b"PAR1"):
                file = pq.ParquetFile(io.BytesIO(content))
                texts += [str(file.metadata.metadata), str(file.metadata.to_dict())]
                texts += json_lines(file.read())
            else:
                texts.append(content.decode())
    return "\n".join(texts).lower()


def leaked(originals, text):
    return sorted(
        word for word in originals if re.search(rf"(?<![\w.]){re.escape(word.lower())}(?!\w)", text)
    )
