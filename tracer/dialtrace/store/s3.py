"""Object storage, through pyarrow.fs.

Left alone, the AWS SDK asks the cloud's metadata service for a region and for keys, and on a node
that would borrow the node's own identity. So both are always given to it, from the environment.
"""

import os
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa

from dialtrace.errors import DialtraceError

SCHEME = "s3://"

_DEFAULT_REGION = "us-east-1"
# Short, so that an outage shows as a warning and not as a hang. The uploader does its own retrying.
_CONNECT_TIMEOUT_S = 3
_STALL_TIMEOUT_S = 10
_ATTEMPTS = 2


@dataclass(frozen=True)
class Settings:
    endpoint: str | None
    region: str
    access_key: str | None
    secret_key: str | None = field(repr=False)
    session_token: str | None = field(repr=False)


def settings() -> Settings:
    def first(*names: str) -> str | None:
        # A Secret made with `echo` ends in a newline.
        return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)

    endpoint = first("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
    access_key, secret_key = first("AWS_ACCESS_KEY_ID"), first("AWS_SECRET_ACCESS_KEY")
    if bool(access_key) != bool(secret_key) or not (access_key or endpoint):
        raise DialtraceError(
            "s3:// needs keys: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and AWS_ENDPOINT_URL for a "
            "server other than Amazon's. dialtrace never asks a cloud's metadata service for them."
        )
    if endpoint and not endpoint.startswith(("http://", "https://")):
        raise DialtraceError(f"AWS_ENDPOINT_URL is {endpoint!r}. Start it with https:// or http://.")
    region = first("AWS_REGION", "AWS_DEFAULT_REGION") or _DEFAULT_REGION
    return Settings(endpoint, region, access_key, secret_key, first("AWS_SESSION_TOKEN"))


def key_of(url: str) -> str:
    """BUCKET/KEY, as pyarrow.fs names it."""
    key = url.removeprefix(SCHEME).rstrip("/")
    bucket = key.partition("/")[0]
    if not url.startswith(SCHEME) or not bucket or "@" in bucket or "?" in key or "//" in key:
        # The address is not repeated: it may hold a secret key.
        raise DialtraceError(
            "an object storage address is written s3://BUCKET/PREFIX. The endpoint and keys go in "
            "AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    return key


def open_object(url: str) -> pa.NativeFile:
    try:
        return _filesystem(settings()).open_input_file(key_of(url))
    except FileNotFoundError:
        raise
    except (OSError, pa.ArrowException) as error:
        raise failure("read", url, error) from error


def list_objects(url: str) -> list[tuple[str, int]]:
    key, filesystem = key_of(url), _filesystem(settings())
    from pyarrow import fs

    try:
        itself = filesystem.get_file_info(key)
        if itself.type == fs.FileType.NotFound:
            raise DialtraceError(f"there is nothing at {url}. Check the bucket and the prefix.")
        found = [itself] if itself.is_file else filesystem.get_file_info(fs.FileSelector(key, recursive=True))
    except (OSError, pa.ArrowException) as error:
        raise failure("list", url, error) from error
    return [
        (SCHEME + info.path, info.size)
        for info in found
        if info.is_file and "/." not in info.path.removeprefix(key)
    ]


def put_object(url: str, content: bytes) -> None:
    """An object appears whole or not at all."""
    try:
        with _filesystem(settings()).open_output_stream(key_of(url), compression=None) as stream:
            stream.write(content)
    except (OSError, pa.ArrowException) as error:
        raise failure("write", url, error) from error


def failure(action: str, url: str, error: Exception) -> DialtraceError:
    reason = str(error).rpartition("AWS Error ")[2].rstrip(". \n")
    return DialtraceError(
        f"cannot {action} {url} at {settings().endpoint or 'Amazon S3'}: {reason}. "
        "Check the bucket, AWS_ENDPOINT_URL, AWS_REGION and the keys."
    )


@lru_cache(maxsize=4)
def _filesystem(chosen: Settings) -> Any:
    # The SDK reads this as it starts, and would otherwise look for a default region there.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    from pyarrow import fs

    endpoint = urlsplit(chosen.endpoint or "https://")
    return fs.S3FileSystem(
        access_key=chosen.access_key,
        secret_key=chosen.secret_key,
        session_token=chosen.session_token if chosen.access_key else None,
        anonymous=not chosen.access_key,
        region=chosen.region,
        scheme=endpoint.scheme,
        endpoint_override=(endpoint.netloc + endpoint.path.rstrip("/")) or None,
        connect_timeout=_CONNECT_TIMEOUT_S,
        request_timeout=_STALL_TIMEOUT_S,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=_ATTEMPTS),
        background_writes=False,
        allow_delayed_open=True,  # one PUT for a small object, not a multipart upload
    )
