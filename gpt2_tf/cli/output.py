"""Writing to standard output and error so that no text can drive a terminal."""

import contextlib
import json
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def _escaped(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def visible(text: str) -> str:
    """`text` with control characters, other than newline and tab, spelled out."""
    return _CONTROL.sub(_escaped, text)


def one_line(text: str) -> str:
    return re.sub("[\n\t\u2028\u2029]", _escaped, visible(text))


def json_line(record: dict[str, Any]) -> str:
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(record, ensure_ascii=False)) + "\n"


def write(text: str) -> None:
    """One write and a flush, so that an interrupt leaves whole results."""
    with _clear_of_progress():
        sys.stdout.write(text)
        sys.stdout.flush()


def report(message: str) -> None:
    with _clear_of_progress():
        print(f"gpt2-tf: {one_line(message)}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress(unit: str, total: int | None) -> Iterator[Callable[[int], object]]:
    """A bar on standard error if that is a terminal. Yields a function that sets how many are done."""
    from tqdm import tqdm

    with tqdm(total=total, unit=unit, disable=None, leave=False) as bar:
        yield lambda done: bar.update(done - bar.n)


def _clear_of_progress() -> contextlib.AbstractContextManager[None]:
    from tqdm import tqdm

    return tqdm.external_write_mode() if sys.stdout.isatty() else contextlib.nullcontext()
