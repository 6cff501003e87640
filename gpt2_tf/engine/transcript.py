"""Turns new tokens into text as they come, and notices where the text stops."""

import codecs

from gpt2_tf.encoder import Encoder
from gpt2_tf.options import Options


class Transcript:
    """`pieces` holds the text that is final: whole characters that cannot turn out to begin a stop."""

    def __init__(self, encoder: Encoder, options: Options) -> None:
        self.pieces: list[str] = []
        self.stopped = False
        self._token_bytes = encoder.token_bytes
        self._end = None if options.ignore_eos else encoder.end_of_text
        # Fine-tunes often spell the end marker out in pieces.
        self._stops = options.stop if self._end is None else (*options.stop, encoder.decode([self._end]))
        self.may_stop = bool(self._stops)
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = ""

    def add(self, token: int) -> None:
        if token == self._end:
            self.close()
            self.stopped = True
        else:
            self._extend(self._decoder.decode(self._token_bytes[token]))

    def close(self) -> None:
        """Releases what was held back, as no more will come."""
        if not self.stopped:
            self._extend(self._decoder.decode(b"", final=True))
        if not self.stopped:
            self._release(len(self._held))

    def _extend(self, characters: str) -> None:
        held = self._held = self._held + characters
        if found := [at for stop in self._stops if (at := held.find(stop)) >= 0]:
            self.stopped = True
            self._release(min(found))
        else:
            openings = (at for at in range(len(held)) if any(stop.startswith(held[at:]) for stop in self._stops))
            self._release(next(openings, len(held)))

    def _release(self, count: int) -> None:
        if count:
            self.pieces.append(self._held[:count])
            self._held = self._held[count:]
