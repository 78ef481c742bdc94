"""Copies files from and to fsspec URLs, such as s3://bucket/key."""

import contextlib
import hashlib
import posixpath
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

import fsspec

from rikeras.base.arguments import InputError
from rikeras.base.files import DRAFT_PREFIX, find_cache_folder
from rikeras.base.types import Json

URL = re.compile(r"[A-Za-z][\w+.-]+://")
CONTENT_TAGS = ("ETag", "etag", "md5Hash")
TIMES = ("LastModified", "last_modified", "mtime", "created")
Details: TypeAlias = Mapping[str, Json]  # What a file system says of one file.


def is_url(path: object) -> bool:
    return isinstance(path, str) and bool(URL.match(path))


@contextlib.contextmanager
def open_file_system(url: str) -> Iterator[tuple[fsspec.AbstractFileSystem, str]]:
    """Yields the file system and the path in it. Any failure names the URL."""
    try:
        yield fsspec.url_to_fs(url)
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"{url} needs another package: {error}.") from error
    except FileNotFoundError as error:
        raise InputError(f"{url} does not exist.") from error
    except Exception as error:  # Each store's client has errors of its own.
        raise OSError(f"{url} cannot be reached: {error}.") from error


def digest_version(details: Details) -> str:
    """Returns a short text that changes when the file does."""
    # A store may move a file's time when nothing in it has changed.
    marks = CONTENT_TAGS if any(map(details.get, CONTENT_TAGS)) else TIMES
    text = ascii([details["name"], details.get("size"), *map(details.get, marks)])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def exists(url: str) -> bool:
    with open_file_system(url) as (store, path):
        store.invalidate_cache(path)
        return store.exists(path)


def download(url: str, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with open_file_system(url) as (store, path):
        store.get_file(path, str(target))


def upload(source: Path, url: str) -> None:
    """The file appears whole or not at all."""
    with open_file_system(url) as (store, path):
        if store.async_impl:  # An object store shows an object only once it is whole.
            store.put_file(str(source), path)
            return
        store.makedirs(folder := posixpath.dirname(path), exist_ok=True)
        draft = f"{folder}/{DRAFT_PREFIX}{secrets.token_hex(8)}"
        store.put_file(str(source), draft)
        store.mv(draft, path)


def remove(url: str) -> None:
    with open_file_system(url) as (store, path):
        store.rm_file(path)


def download_folder(url: str) -> Path:
    """Returns a copy, in the cache, of the files at the top of a folder as they are now."""
    with open_file_system(url) as (store, path):
        store.invalidate_cache(path)
        files = [x for x in store.ls(path, detail=True) if x["type"] == "file"]
    version = hashlib.sha256(repr([url, *sorted(map(digest_version, files))]).encode())
    folder = find_cache_folder() / "runs" / version.hexdigest()[:32]
    if not folder.exists():
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=DRAFT_PREFIX, dir=folder.parent))
        try:
            for name in (posixpath.basename(x["name"]) for x in files):
                download(posixpath.join(url, name), draft / name)
            with contextlib.suppress(OSError):  # Another worker may have been quicker.
                draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return folder
