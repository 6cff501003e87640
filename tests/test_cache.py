import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from gpt2_tf import cache
from t2t_attention.common_attention import MASKED, combine_heads, dot_product_attention, split_heads


@pytest.mark.parametrize("stride", [cache.Stride(8, 1), cache.Stride(2**30, 8), cache.Stride(4, 3)], ids=str)
@pytest.mark.parametrize(("heads", "head_width"), [(3, 64), (2, 10)])
def test_attention_over_pages_is_dot_product_attention(stride, heads, head_width):
    rng, tokens, pages, width = np.random.default_rng(0), 16, 10, heads * head_width
    old_k, old_v = rng.normal(size=(2, tokens * pages, cache.PAGE, width)).astype(np.float32)
    q, k, v = rng.normal(size=(3, tokens, width)).astype(np.float32)
    tables = rng.permutation(tokens * pages).reshape(tokens, pages).astype(np.int32)
    positions = np.array([0, 31, 32, 319, *rng.integers(320, size=tokens - 4)], np.int32)

    @tf.function(jit_compile=True)
    def paged(keys, values):
        return cache.attend(*cache.write(keys, values, k, v, positions, tables), q, positions, tables, stride)

    rows = [old[tables].reshape(tokens, -1, width) for old in (old_k, old_v)]
    for row, new in zip(rows, (k, v), strict=True):
        row[np.arange(tokens), positions] = new
    bias = np.where(np.arange(320) <= positions[:, None, None, None], 0, MASKED).astype(np.float32)
    expected = combine_heads(dot_product_attention(*(split_heads(x, heads) for x in (q[:, None], *rows)), bias))[:, 0]
    assert_allclose(paged(*cache.as_pages(old_k, old_v, heads)), expected, atol=2e-5)
