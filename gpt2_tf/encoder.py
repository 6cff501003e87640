"""Text to token ids and back: GPT-2's byte-level byte-pair encoding."""

import heapq
import numbers
import os
from array import array
from collections.abc import Iterable, Mapping

import regex

from gpt2_tf.errors import GPT2Error

SPLIT_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
END_OF_TEXT = "<|endoftext|>"
MAX_CHARACTERS = 10_000_000

_CACHED_WORDS = 100_000
_LONGEST_CACHED_WORD = 40
_WORD = regex.compile(SPLIT_PATTERN)
_SURROGATE = regex.compile(r"[\ud800-\udfff]")
_ABSENT = -1


def _byte_symbols() -> str:
    """Visible Latin-1 bytes stand for themselves; the others take the characters from U+0100 on, in order."""
    spare = iter(range(256, 512))
    return "".join(chr(byte if chr(byte).isprintable() and byte != 32 else next(spare)) for byte in range(256))


BYTE_SYMBOLS = _byte_symbols()
"""The character that spells each byte in vocabulary files."""

# A character outside the alphabet must fail to become a byte, so the unused Latin-1 ones map out of range.
_SYMBOL_TO_BYTE = dict.fromkeys(range(256), 0xFFFD) | {ord(symbol): byte for byte, symbol in enumerate(BYTE_SYMBOLS)}


class Encoder:
    """A vocabulary and its merges. One instance can be shared between threads.

    `encoder` maps every token to its id, with no gaps, and holds each byte and each merge's parts and result.
    `added_tokens` are cut out of any text before it is split, the longest first. `special_tokens`, which include
    `end_marker`, are cut out only under `allow_special`. Both are plain text rather than byte symbols.
    """

    def __init__(
        self,
        encoder: Mapping[str, int],
        merges: Iterable[tuple[str, str]],
        added_tokens: Iterable[str] = (),
        special_tokens: Iterable[str] = (),
        end_marker: str = END_OF_TEXT,
    ) -> None:
        self.encoder = dict(encoder)
        self.decoder = {id_: token for token, id_ in encoder.items()}
        # A pair that is listed twice has its later rank, as in the original.
        self.merges = list(dict.fromkeys(reversed(list(merges))))[::-1]
        self.end_of_text = encoder.get(end_marker)
        special = (*special_tokens, END_OF_TEXT, end_marker)
        self.special_tokens = {token: encoder[token] for token in special if token in encoder}
        self.added_tokens = {token: encoder[token] for token in added_tokens if token not in self.special_tokens}

        self._byte_ids = [encoder[symbol] for symbol in BYTE_SYMBOLS]
        self._ranks = {(encoder[left], encoder[right]): rank for rank, (left, right) in enumerate(self.merges)}
        self._merged_ids = [encoder[left + right] for left, right in self.merges]
        self._cache: dict[str, list[int]] = {}
        whole = self.added_tokens | self.special_tokens
        self._whole_token = {False: _any_of(self.added_tokens), True: _any_of(whole)}

        self.token_bytes = [_spelled_bytes(self.decoder[id_]) for id_ in range(len(encoder))]
        for id_ in set(whole.values()).difference(self._byte_ids, self._merged_ids):
            self.token_bytes[id_] = self.decoder[id_].encode()

    def encode(self, text: str, allow_special: bool = False) -> list[int]:
        """The ids of `text`. `<|endoftext|>` in it is ordinary text unless `allow_special` is True."""
        _check_text(text)
        if not isinstance(allow_special, bool):
            raise GPT2Error(f"allow_special is {allow_special!r}; set it to True or False")
        whole_token = self._whole_token[allow_special]
        ids: list[int] = []
        for index, part in enumerate(whole_token.split(text) if whole_token else [text]):
            if index % 2:
                ids.append(self.encoder[part])
            else:
                for word in _WORD.findall(part):
                    ids += self._cache.get(word) or self._encode_word(word)
        return ids

    def decode(self, ids: Iterable[int]) -> str:
        """The text of `ids`. Bytes that are not whole UTF-8 characters become U+FFFD."""
        if hasattr(ids, "numpy"):
            ids = ids.numpy()
        if isinstance(ids, str | bytes) or not isinstance(ids, Iterable) or getattr(ids, "ndim", 1) != 1:
            raise GPT2Error(f"ids is {_brief(ids)}; pass one flat list of token ids")
        return b"".join(map(self._bytes_of, ids)).decode(errors="replace")

    def _bytes_of(self, id_: int) -> bytes:
        whole_number = type(id_) is int or (isinstance(id_, numbers.Integral) and not isinstance(id_, bool))
        if not whole_number or not 0 <= id_ < len(self.token_bytes):
            shown, last = str(id_) if whole_number else _brief(id_), len(self.token_bytes) - 1
            raise GPT2Error(f"token id {shown} is not in the vocabulary; use whole numbers from 0 to {last}")
        return self.token_bytes[id_]

    def _encode_word(self, word: str) -> list[int]:
        ids = self._merge([self._byte_ids[byte] for byte in word.encode()])
        if len(word) <= _LONGEST_CACHED_WORD:
            # Each dict operation is atomic, and an entry that is lost to another thread is only computed again.
            if len(self._cache) >= _CACHED_WORDS:
                self._cache.clear()
            self._cache[word] = ids
        return ids

    def _merge(self, ids: list[int]) -> list[int]:
        """Joins every occurrence of the best-ranked pair, left to right, until no listed pair is left.

        Tokens form a linked list and pairs wait under their rank, so a join costs the same in a word of any length.
        """
        ids.append(_ABSENT)  # The neighbour of both the last token and, at index -1, the first.
        after, before = array("i", range(1, len(ids) + 1)), array("i", range(-1, len(ids)))
        waiting: dict[int, array[int]] = {}
        queue: list[int] = []
        ranks = self._ranks

        def enqueue(left: int, right: int) -> None:
            rank = ranks.get((ids[left], ids[right]))
            if rank is not None:
                if rank not in waiting:
                    waiting[rank] = array("i")
                    heapq.heappush(queue, rank)
                waiting[rank].append(left)

        for left in range(len(ids) - 2):
            enqueue(left, left + 1)
        while queue:
            rank = heapq.heappop(queue)
            for left in sorted(waiting.pop(rank)):
                right = after[left]
                if ranks.get((ids[left], ids[right])) == rank:  # Else an earlier join took one of the two.
                    ids[left], ids[right] = self._merged_ids[rank], _ABSENT
                    after[left], before[after[right]] = after[right], left
                    enqueue(before[left], left)
                    enqueue(left, after[left])
        return [id_ for id_ in ids if id_ != _ABSENT]


def get_encoder(model_name: str | os.PathLike[str], models_dir: str | os.PathLike[str] | None = None) -> Encoder:
    """The encoder of the model `model_name` in `models_dir`, or of anything else that `GPT2.load` takes."""
    from gpt2_tf.checkpoint import load_encoder  # That package imports this module.

    return load_encoder(model_name, models_dir)


def _spelled_bytes(token: str) -> bytes:
    try:
        return token.translate(_SYMBOL_TO_BYTE).encode("latin-1")
    except UnicodeEncodeError:  # A marker that was written into the vocabulary as plain text.
        return token.encode()


def _any_of(tokens: Mapping[str, int]) -> "regex.Pattern[str] | None":
    longest_first = sorted(tokens, key=len, reverse=True)
    return regex.compile(f"({'|'.join(map(regex.escape, longest_first))})") if tokens else None


def _check_text(text: object) -> None:
    if not isinstance(text, str):
        raise GPT2Error(f"the text is {_brief(text)}; pass a str")
    if len(text) > MAX_CHARACTERS:
        raise GPT2Error(f"the text has {len(text):,} characters; split it into parts of at most {MAX_CHARACTERS:,}")
    if found := _SURROGATE.search(text):
        raise GPT2Error(
            f"the text has a lone surrogate, U+{ord(found[0]):04X}, at character {found.start()}, which UTF-8 cannot "
            "hold; remove it, or decode the text with its true encoding"
        )


def _brief(value: object) -> str:
    return f"{' '.join(repr(value).split()):.40} ({type(value).__name__})"
