"""One file over HTTP: resumed after a fault, and checked against the server's own checksum."""

import base64
import dataclasses
import hashlib
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Never

import requests
from tqdm import tqdm

from gpt2_tf.checkpoint.files import check_file, fault
from gpt2_tf.checkpoint.staging import discard_if_wrong
from gpt2_tf.errors import GPT2Error

OPENAI_URL = "https://openaipublic.blob.core.windows.net/gpt-2/models"
STALL_SECONDS = 30.0
PAUSES = (0.5, 1.0, 2.0)  # Seconds before each new try. A try that gets further starts the list again.

_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)

Check = Callable[[Path], bool]


class NotFoundError(GPT2Error):
    """The server has no such file."""


class _TransientError(Exception):
    """Another try may succeed."""


@dataclasses.dataclass(frozen=True)
class Server:
    """Where the files of one model are."""

    url: str
    headers: dict[str, str] = dataclasses.field(repr=False)
    stall_seconds: float
    checksum: Callable[[requests.Response], Check]
    if_refused: str  # The remedy for a 4xx status.

    def fetch(self, name: str, path: Path) -> None:
        """Makes `path` a copy of the file `name`, keeping what an earlier try left there if that proves right."""
        url, furthest, failures = f"{self.url}/{name}", _size(path), 0
        while True:
            try:
                return self._try(url, path)
            except (requests.RequestException, _TransientError) as error:
                if _size(path) > furthest:
                    furthest, failures = _size(path), 0
                if failures == len(PAUSES):
                    remedy = "check the network and run this again, which resumes"
                    raise fault(_shown(url), f"could not be downloaded: {_reason(error)}; {remedy}") from error
            time.sleep(PAUSES[failures])
            failures += 1

    def fetch_if_there(self, name: str, path: Path) -> bool:
        try:
            self.fetch(name, path)
        except NotFoundError:
            path.unlink(missing_ok=True)
            return False
        return True

    def _try(self, url: str, path: Path) -> None:
        # Asking for the last byte again keeps the range valid when the file is already whole.
        start = max(_size(path) - 1, 0)
        headers = self.headers | {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
        with requests.get(url, headers=headers, stream=True, timeout=self.stall_seconds) as response:
            if response.status_code == 416:
                path.unlink(missing_ok=True)
                raise _TransientError("the file changed on the server")
            self._check_status(url, response)
            if response.status_code != 206:
                start = 0
            length = response.headers.get("Content-Length", "")
            total = start + int(length) if length.isdecimal() else None
            with path.open("ab") as file, _progress_bar(path.name, start, total) as progress:
                file.truncate(start)
                for chunk in response.iter_content(2**16):
                    file.write(chunk)
                    progress.update(len(chunk))
        if not self.checksum(response)(path):
            path.unlink()
            if start:
                raise _TransientError("the part that was resumed is damaged or from another version")
            raise fault(_shown(url), "fails the server's own checksum; download it again")
        with discard_if_wrong():
            check_file(path)

    def _check_status(self, url: str, response: requests.Response) -> None:
        status = f"the server answered {response.status_code} {response.reason}"
        if response.status_code in _TRANSIENT_STATUSES:
            raise _TransientError(status)
        if response.status_code not in (200, 206):
            error = fault(_shown(url), f"could not be downloaded: {status}; {self.if_refused}")
            raise NotFoundError(*error.args) if response.status_code == 404 else error
        if response.headers.get("Content-Type", "").startswith("text/html"):
            raise fault(_shown(url), "gave an HTML page, not the file; check for a proxy or a network's sign-in page")


def openai(size: str) -> Server:
    url = (os.environ.get("GPT2_TF_OPENAI_URL") or OPENAI_URL).rstrip("/")
    return Server(f"{url}/{size}", {}, STALL_SECONDS, _azure_checksum, "try --source hub")


def hub(repository: str) -> Server:
    """Follows huggingface_hub's settings: its endpoint, token, offline switch and timeout."""
    from huggingface_hub import constants
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    if constants.HF_HUB_OFFLINE:
        raise fault(repository, "is not on disk, and HF_HUB_OFFLINE forbids downloading it; unset that variable")
    return Server(
        f"{constants.ENDPOINT}/{repository}/resolve/main",
        build_hf_headers(library_name="gpt2-tf"),
        max(STALL_SECONDS, constants.HF_HUB_DOWNLOAD_TIMEOUT),
        _hub_checksum,
        f"check that {repository!r} is a folder or a Hub id, and for a private model run `hf auth login`",
    )


def _hub_checksum(response: requests.Response) -> Check:
    """The Hub tags a large file with its SHA-256 and a small one with its Git id, before any redirect to storage."""
    linked = [hop.headers["X-Linked-ETag"] for hop in (*response.history, response) if "X-Linked-ETag" in hop.headers]
    tag = (linked[0] if linked else response.headers.get("ETag", "")).removeprefix("W/").strip('"')
    if re.fullmatch("[0-9a-f]{64}", tag):
        return lambda path: _digest(path, "sha256").hex() == tag
    if re.fullmatch("[0-9a-f]{40}", tag):
        return lambda path: _digest(path, "sha1", b"blob %d\0" % _size(path)).hex() == tag
    return lambda path: True


def _azure_checksum(response: requests.Response) -> Check:
    """In the answer to a range, Content-MD5 would cover that range alone."""
    md5 = response.headers.get("Content-MD5" if response.status_code == 200 else "x-ms-blob-content-md5")
    return lambda path: not md5 or base64.b64encode(_digest(path, "md5")).decode() == md5


def _digest(path: Path, algorithm: str, header: bytes = b"") -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, header, usedforsecurity=False)).digest()


def _progress_bar(name: str, start: int, total: int | None) -> "tqdm[Never]":
    instant = total is not None and total < 100_000
    return tqdm(desc=name, total=total, initial=start, unit="B", unit_scale=True, mininterval=0.5, disable=instant)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _shown(url: str) -> str:
    """A mirror's address may hold a password."""
    return re.sub(r"//[^/]*@", "//", url)


def _reason(error: BaseException) -> str:
    """The innermost cause: the layers above it repeat the address and name their own objects."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    if isinstance(error, TimeoutError):
        return "the server stopped answering"
    return "the connection dropped" if "IncompleteRead" in repr(error) else _shown(str(error))
