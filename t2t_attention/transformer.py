"""tensor2tensor's encoder-decoder Transformer body: embedded sequences in, hidden states out."""

import tensorflow as tf

from t2t_attention.common_attention import (
    add_timing_signal_1d,
    attention_bias_ignore_padding,
    attention_bias_lower_triangle,
    embedding_to_padding,
)
from t2t_attention.layers import MultiheadAttention
from t2t_attention.tensors import Rate, check_axes, check_divides, check_rate, dropout, sizes
from t2t_attention.variables import Dense, LayerNorm, ScopedModule, check_depth, glorot_uniform, named_variable

TARGET_SPACES = 32


class Transformer(ScopedModule):
    """The body, with the original's hyperparameter names and `transformer_base`'s values.

    An all-zero input vector is padding. Dropout applies only with `training=True`.
    """

    def __init__(
        self,
        hidden_size: int = 512,
        filter_size: int = 2048,
        num_hidden_layers: int = 6,
        num_heads: int = 8,
        residual_dropout: Rate = 0.1,
        attention_dropout: Rate = 0.0,
        relu_dropout: Rate = 0.0,
        summaries: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name or "")
        check_divides("num_heads", num_heads, "hidden_size", hidden_size)
        check_rate("residual_dropout", residual_dropout)
        check_rate("attention_dropout", attention_dropout)
        check_rate("relu_dropout", relu_dropout)
        self.hidden_size = hidden_size
        self.residual_dropout = residual_dropout

        def layer(scope: str, attends_to: dict[str, int | None]) -> _Layer:
            scope = self.path(scope)
            depths = (hidden_size, hidden_size, hidden_size)
            attentions = [
                MultiheadAttention(
                    *depths, num_heads, attention_dropout, summaries, name=f"{scope}/{name}", memory_depth=memory_depth
                )
                for name, memory_depth in attends_to.items()
            ]
            return _Layer(scope, attentions, hidden_size, filter_size, residual_dropout, relu_dropout)

        self.target_space_embedding = named_variable(
            self.path("target_space_embedding/kernel"), glorot_uniform([TARGET_SPACES, hidden_size])
        )
        self.encoder = [layer(f"encoder/layer_{i}", {"encoder_self_attention": None}) for i in range(num_hidden_layers)]
        self.decoder = [
            layer(f"decoder/layer_{i}", {"decoder_self_attention": None, "encdec_attention": hidden_size})
            for i in range(num_hidden_layers)
        ]

    def __call__(
        self, inputs: tf.Tensor, targets: tf.Tensor, target_space_id: int | tf.Tensor = 0, *, training: bool = False
    ) -> tf.Tensor:
        """Hidden states in the shape of `targets`. Position i has seen all of `inputs` and the targets before i.

        Both are [batch, length, hidden_size] or, as in the original, [batch, length, 1, hidden_size].
        """
        return self.decode(targets, *self.encode(inputs, target_space_id, training=training), training=training)

    def encode(
        self, inputs: tf.Tensor, target_space_id: int | tf.Tensor = 0, *, training: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The encoder's output [batch, length, hidden_size], and the bias that hides its padding."""
        inputs = self._sequence("inputs", inputs)
        padding_bias = attention_bias_ignore_padding(embedding_to_padding(inputs))
        x = self._enter(inputs + tf.cast(self._target_space(target_space_id), inputs.dtype), training)
        for layer in self.encoder:
            x = layer(x, [(None, padding_bias)], training)
        return x, padding_bias

    def decode(
        self, targets: tf.Tensor, encoder_output: tf.Tensor, padding_bias: tf.Tensor, *, training: bool = False
    ) -> tf.Tensor:
        """The decoder's half of the call, on what `encode` returned."""
        sequence = self._sequence("targets", targets)
        causal_bias = attention_bias_lower_triangle(sizes(sequence)[1])
        x = self._enter(tf.pad(sequence, [[0, 0], [1, 0], [0, 0]])[:, :-1], training)
        for layer in self.decoder:
            x = layer(x, [(None, causal_bias), (encoder_output, padding_bias)], training)
        return tf.reshape(x, sizes(tf.convert_to_tensor(targets)))

    def _sequence(self, name: str, x: tf.Tensor) -> tf.Tensor:
        x = tf.convert_to_tensor(x)
        if x.shape.rank == 4 and x.shape[2] in (1, None):
            x = tf.squeeze(x, 2)
        check_axes(name, x, "batch", "length", "hidden_size")
        check_depth(f"the Transformer ({name})", x, self.hidden_size, "hidden_size")
        return x

    def _target_space(self, target_space_id: int | tf.Tensor) -> tf.Tensor:
        space = tf.reshape(target_space_id, [])
        known = tf.get_static_value(target_space_id)
        if known is not None and not 0 <= known < TARGET_SPACES:
            raise ValueError(f"target_space_id is {known}; it must be from 0 to {TARGET_SPACES - 1}")
        # XLA clamps a bad index and drops assertions, so there NaN is the only way to refuse one.
        valid = (space >= 0) & (space < TARGET_SPACES)
        return tf.where(valid, tf.gather(self.target_space_embedding, space), float("nan"))

    def _enter(self, x: tf.Tensor, training: bool) -> tf.Tensor:
        return dropout(add_timing_signal_1d(x), self.residual_dropout if training else 0.0)


class _Layer(ScopedModule):
    """One or two attentions, then a ReLU network. Each is added to its input, and the sum normalised."""

    def __init__(
        self,
        scope: str,
        attentions: list[MultiheadAttention],
        hidden_size: int,
        filter_size: int,
        residual_dropout: Rate,
        relu_dropout: Rate,
    ) -> None:
        super().__init__(scope)
        self.residual_dropout = residual_dropout
        self.relu_dropout = relu_dropout
        self.attentions = attentions
        self.conv1 = Dense(self.path("conv_hidden_relu/conv1"), hidden_size, filter_size)
        self.conv2 = Dense(self.path("conv_hidden_relu/conv2"), filter_size, hidden_size)
        names = ["layer_norm", "layer_norm_1", "layer_norm_2"][: len(attentions) + 1]
        self.norms = [LayerNorm(self.path(name), hidden_size) for name in names]

    def __call__(self, x: tf.Tensor, memories: list[tuple[tf.Tensor | None, tf.Tensor]], training: bool) -> tf.Tensor:
        """`memories` holds each attention's memory (None for `x` itself) and bias."""
        residual_rate, relu_rate = (self.residual_dropout, self.relu_dropout) if training else (0.0, 0.0)
        for attention, norm, (memory, bias) in zip(self.attentions, self.norms[:-1], memories, strict=True):
            x = norm(x + dropout(attention(x, memory, bias, training=training), residual_rate))
        hidden = dropout(tf.nn.relu(self.conv1(x)), relu_rate)
        return self.norms[-1](x + dropout(self.conv2(hidden), residual_rate))
