"""Attention weights as token-labelled heat maps. Needs the `plot` extra."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps, font_manager
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from gpt2_tf.encoder import Encoder
from gpt2_tf.errors import GPT2Error
from gpt2_tf.model import Model
from gpt2_tf.pieces import piece

MAX_CELLS = 4096  # maps times tokens: each has a label on both axes
_PAD_LABEL = "(pad)"
_LONGEST_LABEL = 18
_FONT_POINTS = 8
_TOKEN_INCHES, _CHARACTER_INCHES = 0.16, 0.07


def draw(
    model: Model, encoder: Encoder, texts: Sequence[Sequence[int]], layers: Sequence[int], heads: Sequence[int]
) -> Figure:
    """A map for each text, layer and head. Rows are queries, columns keys; the texts form one left-padded batch."""
    longest = max(map(len, texts))
    panels = list(itertools.product(range(len(texts)), layers, heads))
    if len(panels) * longest > MAX_CELLS:
        raise GPT2Error(
            f"{len(panels)} maps of {longest} tokens are too many to label; "
            f"choose fewer layers or heads, so that maps times tokens is at most {MAX_CELLS:,}"
        )
    real = np.arange(longest) >= longest - np.array([len(ids) for ids in texts])[:, None]
    tokens = np.zeros(real.shape, np.int32)
    tokens[real] = np.concatenate(texts)
    weights = model(tokens, attention_mask=real, output_attentions=True)["attentions"].numpy()
    labels = [[_PAD_LABEL] * (longest - len(ids)) + [_label(piece(encoder, token)) for token in ids] for ids in texts]

    # Heads go across when there is something else to go down.
    columns = len(heads) if 1 < len(heads) < len(panels) else math.ceil(math.sqrt(len(panels)))
    columns = len(panels) if len(panels) <= 3 else columns
    rows = math.ceil(len(panels) / columns)
    side = max(1.6, longest * _TOKEN_INCHES)
    margin = max(len(label) for row in labels for label in row) * _CHARACTER_INCHES + 0.35
    width, height = columns * (side + margin) + 1.3, rows * (side + margin + 0.1) + 0.5
    figure = Figure(figsize=(width, height), dpi=110)
    colours, scale = colormaps["Blues"].with_extremes(bad="0.85", under="white"), PowerNorm(0.5, 0, 1)
    for number, (text, layer, head) in enumerate(panels):
        row, column = divmod(number, columns)
        left, top = 0.25 + margin + column * (side + margin), 0.35 + row * (side + margin + 0.1)
        axes = figure.add_axes((left / width, 1 - (top + side) / height, side / width, side / height))
        # A pad's own row means nothing, so it is greyed out. Its column is drawn as computed.
        image = axes.imshow(np.where(real[text, :, None], weights[text, layer, head], np.nan), cmap=colours, norm=scale)
        style = {"fontsize": _FONT_POINTS, "parse_math": False}
        axes.set_xticks(range(longest), labels[text], minor=False, rotation=90, **style)
        axes.set_yticks(range(longest), labels[text], minor=False, **style)
        axes.tick_params(length=0)
        which = f"text {text + 1}, " if len(texts) > 1 else ""
        axes.set_title(f"{which}layer {layer}, head {head}", fontsize=_FONT_POINTS + 1)
    bar = figure.add_axes((1 - 0.85 / width, 1 - (0.35 + side) / height, 0.12 / width, side / height))
    figure.colorbar(image, cax=bar, ticks=[0, 0.1, 0.25, 0.5, 1], label="weight")
    figure.supylabel("this token attends", fontsize=_FONT_POINTS + 1, x=0.05 / width)
    figure.supxlabel("to this token", fontsize=_FONT_POINTS + 1, y=0.05 / height)
    return figure


def _label(text: str) -> str:
    """Spaces become visible, and what the font cannot draw is spelled out as an escape."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    drawn = (
        character
        if character.isprintable() and font.get_char_index(ord(character))
        else character.encode("unicode_escape").decode()
        for character in text.replace(" ", "␣")
    )
    label = "".join(drawn)
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"
