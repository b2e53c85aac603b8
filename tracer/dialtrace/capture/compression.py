"""Undo gzip, zstd, xz and bzip2 as a stream, keeping all that comes before any damage."""

import sys
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

Chunk = bytes | memoryview  # empty when a pipe has nothing yet

OUTPUT_BYTES = 1 << 20
INPUT_BYTES = 1 << 16  # a decoder that meets damage drops what it made of that call's input
XZ_MEMORY_BYTES = 128 << 20  # `xz -9` needs 65 MiB; zstd has the same limit built in


class BrokenStreamError(Exception):
    """The bytes cannot be read on. The message completes "FILE ..."."""


class _Decoder(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: Chunk, max_length: int) -> bytes: ...


class _Gzip:
    """zlib behind the interface that the other decoders share."""

    def __init__(self) -> None:
        self._inflater = zlib.decompressobj(wbits=31)
        self._failure: zlib.error | None = None
        self.eof = False
        self.needs_input = True
        self.unused_data = b""

    def decompress(self, data: Chunk, max_length: int) -> bytes:
        if self._failure:
            raise self._failure
        data = data or self._inflater.unconsumed_tail
        rewound = self._inflater.copy()
        try:
            output = self._inflater.decompress(data, max_length)
        except zlib.error as error:
            self._failure, self.needs_input = error, False
            return self._salvage(rewound, data)
        self.eof, self.unused_data = self._inflater.eof, self._inflater.unused_data
        self.needs_input = len(output) < max_length
        return output

    @staticmethod
    def _salvage(inflater: "zlib._Decompress", data: Chunk) -> bytes:
        output = bytearray()
        for index in range(len(data)):
            try:
                output += inflater.decompress(data[index : index + 1])
            except zlib.error:
                break
        return bytes(output)


def _gzip() -> tuple[_Decoder, type[Exception]]:
    return _Gzip(), zlib.error


def _zstd() -> tuple[_Decoder, type[Exception]]:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.ZstdDecompressor(), zstd.ZstdError


def _xz() -> tuple[_Decoder, type[Exception]]:
    import lzma

    return lzma.LZMADecompressor(memlimit=XZ_MEMORY_BYTES), lzma.LZMAError


def _bzip2() -> tuple[_Decoder, type[Exception]]:
    import bz2

    return bz2.BZ2Decompressor(), OSError


class Codec(NamedTuple):
    name: str
    magics: tuple[bytes, ...]
    start: Callable[[], tuple[_Decoder, type[Exception]]]


_CODECS = (
    Codec("gzip", (b"\x1f\x8b",), _gzip),
    Codec("zstd", (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"), _zstd),  # pzstd starts with a skippable frame
    Codec("xz", (b"\xfd7zXZ\0",), _xz),
    Codec("bzip2", (b"BZh",), _bzip2),
)


def codec_of(head: bytes) -> Codec | None:
    return next((codec for codec in _CODECS if head.startswith(codec.magics)), None)


def decompressed(codec: Codec, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Streams joined with `cat` are read one after the other."""
    decoder: _Decoder | None = None
    for chunk in chunks:
        if not chunk:
            yield chunk
        for start in range(0, len(chunk), INPUT_BYTES):
            data = chunk[start : start + INPUT_BYTES]
            while data or (decoder and not decoder.needs_input):
                if decoder is None:
                    if not (data := bytes(data).lstrip(b"\0")):  # padding between streams
                        break
                    decoder, failure = codec.start()
                try:
                    output = decoder.decompress(data, OUTPUT_BYTES)
                except failure as error:
                    raise BrokenStreamError(f"has damaged {codec.name} data ({error})") from error
                data = b""
                if decoder.eof:
                    data, decoder = decoder.unused_data, None
                if output:
                    yield output
    if decoder is not None:
        raise BrokenStreamError(f"is cut off in the middle of its {codec.name} data")
