"""The four functions of tensor2tensor's `common_attention` that own variables, as `tf.Module`s.

The original's tensor arguments go to the call and the rest to the constructor, under the same names. The constructor
also takes the input's depth, which defaults to `output_depth`. Variables are float32; the arithmetic follows the
input's dtype. As in the original, a `dropout_rate` applies on every call, unless it passes `training=False`.
"""

import math
from collections.abc import Sequence

import tensorflow as tf

from t2t_attention.common_attention import (
    combine_heads,
    combine_last_two_dimensions,
    dot_product_attention,
    split_heads,
    split_last_dimension,
)
from t2t_attention.tensors import Rate, Size, check_axes, check_divides, check_rate, dropout, sizes
from t2t_attention.variables import Dense, ScopedModule, check_depth, named_variable


class _Attention(ScopedModule):
    """What the three kinds of attention share: a dropout rate and a last projection."""

    def __init__(self, scope: str, value_depth: int, output_depth: int, dropout_rate: Rate) -> None:
        super().__init__(scope)
        check_rate("dropout_rate", dropout_rate)
        self.dropout_rate = dropout_rate
        self.output_transform = Dense(self.path("output_transform"), value_depth, output_depth)

    def _rate(self, training: bool) -> Rate:
        return self.dropout_rate if training else 0.0


def _check_heads(num_heads: int, total_key_depth: int, total_value_depth: int) -> None:
    check_divides("num_heads", num_heads, "total_key_depth", total_key_depth)
    check_divides("num_heads", num_heads, "total_value_depth", total_value_depth)


class MultiheadAttention(_Attention):
    """`multihead_attention`: self-attention or, given a `memory_depth`, attention to a memory of that depth."""

    def __init__(
        self,
        total_key_depth: int,
        total_value_depth: int,
        output_depth: int,
        num_heads: int,
        dropout_rate: Rate = 0.0,
        summaries: bool = False,
        image_shapes: Sequence[Size] | None = None,
        name: str | None = None,
        *,
        input_depth: int | None = None,
        memory_depth: int | None = None,
    ) -> None:
        _check_heads(num_heads, total_key_depth, total_value_depth)
        super().__init__(name or "multihead_attention", total_value_depth, output_depth, dropout_rate)
        self.total_key_depth = total_key_depth
        self.total_value_depth = total_value_depth
        self.num_heads = num_heads
        self.summaries = summaries
        self.image_shapes = None if image_shapes is None else tuple(image_shapes)
        self.memory_depth = memory_depth

        input_depth = input_depth or output_depth
        kv_depth = total_key_depth + total_value_depth
        if memory_depth is None:
            self.qkv_transform = Dense(self.path("qkv_transform"), input_depth, total_key_depth + kv_depth)
        else:
            self.q_transform = Dense(self.path("q_transform"), input_depth, total_key_depth)
            self.kv_transform = Dense(self.path("kv_transform"), memory_depth, kv_depth, "memory_depth")

    def __call__(
        self,
        query_antecedent: tf.Tensor,
        memory_antecedent: tf.Tensor | None = None,
        bias: tf.Tensor | None = None,
        *,
        training: bool = True,
    ) -> tf.Tensor:
        """[batch, queries, input_depth] and [batch, keys, memory_depth] -> [batch, queries, output_depth]."""
        if (memory_antecedent is None) != (self.memory_depth is None):
            raise ValueError(
                f"{self.scope} was made with memory_depth={self.memory_depth}; "
                "give both memory_depth and memory_antecedent, or neither for self-attention"
            )
        with tf.name_scope(self.scope):
            kv_depths = [self.total_key_depth, self.total_value_depth]
            if memory_antecedent is None:
                qkv = tf.split(self.qkv_transform(query_antecedent), [self.total_key_depth, *kv_depths], -1)
            else:
                kv = tf.split(self.kv_transform(memory_antecedent), kv_depths, -1)
                qkv = [self.q_transform(query_antecedent), *kv]
            q, k, v = (split_heads(x, self.num_heads) for x in qkv)  # [batch, heads, length, depth]
            q *= (self.total_key_depth // self.num_heads) ** -0.5
            context = dot_product_attention(q, k, v, bias, self._rate(training), self.summaries, self.image_shapes)
            return self.output_transform(combine_heads(context))


class FfnSelfAttention(_Attention):
    """`ffn_self_attention_layer`: at each position, `num_parts` slices of the channels attend to each other."""

    def __init__(
        self,
        filter_depth: int,
        output_depth: int,
        num_parts: int,
        dropout_rate: Rate = 0.0,
        share_kv: bool = False,
        name: str | None = None,
        *,
        input_depth: int | None = None,
    ) -> None:
        check_divides("num_parts", num_parts, "filter_depth", filter_depth)
        super().__init__(name or "feedforward_self_attention", filter_depth, output_depth, dropout_rate)
        self.part_depth = filter_depth // num_parts
        self.num_parts = num_parts
        self.share_kv = share_kv

        input_depth = input_depth or output_depth
        if share_kv:
            self.q_transform = Dense(self.path("q_transform"), input_depth, filter_depth)
            self.kv_transform = Dense(self.path("kv_transform"), input_depth, filter_depth)
        else:
            self.qkv_transform = Dense(self.path("qkv_transform"), input_depth, 3 * filter_depth)

    def __call__(self, x: tf.Tensor, *, training: bool = True) -> tf.Tensor:
        """[batch, length, input_depth] -> [batch, length, output_depth]."""
        with tf.name_scope(self.scope):
            if self.share_kv:
                kv = self.kv_transform(x)
                qkv = [self.q_transform(x), kv, kv]
            else:
                qkv = tf.split(self.qkv_transform(x), 3, -1)
            # [batch, length, parts, part depth]: positions stand where heads usually do, and so never mix.
            q, k, v = (split_last_dimension(each, self.num_parts) for each in qkv)
            context = dot_product_attention(q * self.part_depth**-0.5, k, v, None, self._rate(training))
            return self.output_transform(combine_last_two_dimensions(context))


class ParameterAttention(_Attention):
    """`parameter_attention`: attention to `memory_rows` learned keys and values. Dropout removes whole values."""

    def __init__(
        self,
        total_key_depth: int,
        total_value_depth: int,
        output_depth: int,
        memory_rows: int,
        num_heads: int,
        dropout_rate: Rate = 0.0,
        name: str | None = None,
        *,
        input_depth: int | None = None,
    ) -> None:
        _check_heads(num_heads, total_key_depth, total_value_depth)
        super().__init__(name or "parameter_attention", total_value_depth, output_depth, dropout_rate)
        self.output_depth = output_depth
        self.q_transform = Dense(self.path("q_transform"), input_depth or output_depth, total_key_depth)

        def memory(name: str, depth: int) -> tf.Variable:
            shape = [num_heads, memory_rows, depth // num_heads]
            return named_variable(self.path(name), tf.random.normal(shape, stddev=output_depth**-0.5))

        self.k = memory("k", total_key_depth)
        self.v = memory("v", total_value_depth)

    def __call__(self, x: tf.Tensor, *, training: bool = True) -> tf.Tensor:
        """[batch, length, input_depth] -> [batch, length, output_depth]."""
        with tf.name_scope(self.scope):
            heads, rows, _ = self.k.shape
            q = self.q_transform(x)
            *positions, key_depth = sizes(q)
            # [1, heads, batch * length, depth]: one long example, so the memory is not copied for each.
            q = split_heads(tf.reshape(q, [1, -1, key_depth]), heads)
            k = tf.cast(self.k, q.dtype) * math.sqrt(heads)
            v = tf.cast(self.v, q.dtype) * math.sqrt(self.output_depth)
            v = dropout(v, self._rate(training), noise_shape=[heads, rows, 1])
            output = self.output_transform(combine_heads(dot_product_attention(q, k[None], v[None], None)))
            return tf.reshape(output, [*positions, self.output_depth])


class PositionalEmbeddingNd(ScopedModule):
    """`add_positional_embedding_nd`: a learned table for each of `num_dims` position axes, named `name_0`, ..."""

    def __init__(self, max_length: int, name: str, *, input_depth: int, num_dims: int = 1) -> None:
        super().__init__(name)
        self.max_length = max_length
        self.input_depth = input_depth
        self.tables = []
        for axis in range(num_dims):
            shape = [1, *(max_length if other == axis else 1 for other in range(num_dims)), input_depth]
            self.tables.append(named_variable(f"{name}_{axis}", tf.random.normal(shape, stddev=input_depth**-0.5)))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        """Add the tables to `x` [batch, *positions, input_depth]."""
        x = tf.convert_to_tensor(x)
        check_axes(f"x, for num_dims={len(self.tables)},", x, "batch", *["position"] * len(self.tables), "depth")
        check_depth(self.scope, x, self.input_depth, "input_depth")
        with tf.name_scope(self.scope):
            for axis, (table, length) in enumerate(zip(self.tables, sizes(x)[1:-1], strict=True), start=1):
                if not tf.is_tensor(length) and length > self.max_length:
                    raise ValueError(f"axis {axis} of x has {length} positions, but max_length is {self.max_length}")
                # tf.slice refuses a length past the table's end, also under XLA; indexing would clamp it.
                shape = [length if other == axis else size for other, size in enumerate(table.shape)]
                rows = tf.slice(table, [0] * len(shape), shape)
                x += tf.cast(rows, x.dtype) * math.sqrt(self.input_depth)
            return x
