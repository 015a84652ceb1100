"""The lines of a block as arrays of positions in its bytes.

A regular expression costs a microsecond a line. With these arrays, only each different piece of text is parsed.
"""

import numpy as np
from numpy.typing import NDArray

from stoplab.sensors.records import Coded

Positions = NDArray[np.int64]

_WIDEST = 504  # bytes in a piece of text
_MASKS = np.tril(np.full((_WIDEST + 1, _WIDEST), 255, np.uint8), -1)  # row n keeps n bytes
_MIXERS = np.cumprod(np.full(_WIDEST // 8, 0x9E3779B97F4A7C15, np.uint64))


class Lines:
    def __init__(self, text: str) -> None:
        self._bytes = np.frombuffer(text.encode() + bytes(2 * _WIDEST), np.uint8)  # a piece may run off the end
        self.ends = np.flatnonzero(self._bytes == ord("\n"))
        self.starts = np.r_[0, self.ends + 1][:-1]
        self.regular = np.ones(len(self.ends), bool)  # false once a piece of the line was too long or did not fit

    def first(self, character: str, within: int) -> Positions:
        """Where a character first is among each line's first bytes, or else the line's start."""
        return self.starts + (self._from(self.starts, within) == ord(character)).argmax(axis=1)

    def last(self, character: str) -> Positions:
        """Where a character last is in each line, or else the line's start."""
        places = np.r_[0, np.flatnonzero(self._bytes == ord(character))]
        return np.maximum(places[np.maximum(np.searchsorted(places, self.ends) - 1, 0)], self.starts)

    def pieces(self, starts: Positions, ends: Positions) -> NDArray[np.bytes_]:
        lengths = np.clip(ends - starts, 0, _WIDEST)
        self.regular &= lengths == ends - starts
        width = (int(lengths.max(initial=1)) + 7) // 8 * 8
        pieces = self._from(starts, width)
        pieces &= _MASKS[: width + 1, :width].take(lengths, axis=0)
        return pieces.view(f"S{width}")[:, 0]

    def coded(self, starts: Positions, ends: Positions, shapes: bool = False) -> Coded[str]:
        """The different texts between two positions. As `shapes`, they have 0 for every digit."""
        pieces = self.pieces(starts, ends)
        characters = pieces[:, None].view(np.uint8)
        if shapes:
            characters -= (characters - np.uint8(ord("0")) < 10) * (characters & 15)
        words = characters.view(np.uint64)
        if (words == words[0]).all():
            return [pieces[0].decode(errors="replace")], np.zeros(len(words), np.int32)
        hashes = np.einsum("ij,j->i", words ^ (words >> 29), _MIXERS[: words.shape[1]])
        distinct, codes = np.unique(hashes, return_inverse=True)
        examples = np.empty(len(distinct), np.int64)
        examples[codes] = np.arange(len(codes))
        if (unlike := words != words[examples].take(codes, axis=0)).any():  # two texts with one hash
            self.regular &= ~unlike.any(axis=1)
        return [text.decode(errors="replace") for text in pieces[examples].tolist()], codes.astype(np.int32)

    def _from(self, at: Positions, width: int) -> NDArray[np.uint8]:
        overlapping = np.ndarray(len(self._bytes) - width, f"V{width}", self._bytes, strides=(1,))
        return overlapping[at].view(np.uint8).reshape(-1, width)
