import itertools

import numpy as np

from gpt2_tf.buckets import PACK_TOKENS, packs


def test_packs_hold_every_item_once_and_the_oldest_first():
    rng = np.random.default_rng(0)
    for longest in (3, 100, 700, 1500):
        lengths = rng.integers(1, longest, 300).tolist()
        left = set(range(300))
        for pack in packs(range(300), lengths.__getitem__):
            assert pack == sorted(set(pack) & left)
            assert pack[0] == min(left)
            assert len(pack) == 1 or sum(lengths[item] for item in pack) <= PACK_TOKENS
            left -= set(pack)
        assert not left


def test_a_later_item_fills_a_gap():
    assert list(packs([500, 300, 400, 124, 9], int)) == [[500, 400, 124], [300, 9]]


def test_packs_look_only_a_pack_ahead():
    numbers = itertools.count()
    assert next(packs(numbers, lambda _: PACK_TOKENS // 4)) == [0, 1, 2, 3]
    assert next(numbers) == 8
