import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from gpt2_tf import GPT2, GPT2Error
from gpt2_tf.hparams import HParams
from gpt2_tf.model import Model
from gpt2_tf.serving.export import default_length
from gpt2_tf.serving.signatures import INPUTS
from tests.records import TINY
from tests.serving.client import Client, meta_graph

# All are in TensorFlow's core kernels, which every build of the server links. Check that before adding one.
CORE_OPS = """
Abs Add AddV2 All Any ArgMax AsString AssignVariableOp BatchMatMulV2 Bitcast BitwiseXor BroadcastTo Cast ConcatV2
Const Cumsum DecodeRaw DisableCopyOnRead Equal Exp ExpandDims Fill FloorDiv FloorMod GatherNd GatherV2 Greater
GreaterEqual HashTableV2 Identity If IsFinite Less LessEqual Log LogicalAnd LogicalNot LogicalOr LookupTableFindV2
LookupTableImportV2 MatMul Max Maximum Mean MergeV2Checkpoints Min Minimum Mul Neg NoOp NotEqual OnesLike Pack Pad
PadV2 PartitionedCall Placeholder Prod RandomUniformInt Range ReadVariableOp RealDiv ReduceJoin Reshape RestoreV2
RightShift Roll Rsqrt SaveV2 ScatterNd SegmentMin Select SelectV2 Shape ShardedFilename Size Slice Softmax Split Square
Squeeze StatefulPartitionedCall StatelessIf StatelessWhile StaticRegexFullMatch StaticRegexReplace StopGradient
StridedSlice StringJoin StringLength StringSplit Sub Substr Sum Tanh TensorScatterUpdate TensorStridedSliceUpdate Tile
TopKV2 Transpose UnicodeTranscode Unpack UnsortedSegmentSum VarHandleOp Where While ZerosLike
"""


def test_only_core_ops_and_no_xla(exported):
    graph = meta_graph(exported).graph_def
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    assert {node.op for node in nodes} - set(CORE_OPS.split()) == set()
    assert not any(x.attr["_XlaMustCompile"].b for x in (*nodes, *graph.library.function))


def test_warm_up_covers_every_signature_and_replays(exported, client):
    records = tf.data.TFRecordDataset(str(exported / "assets.extra" / "tf_serving_warmup_requests"))
    logs = [prediction_log_pb2.PredictionLog.FromString(record.numpy()) for record in records]
    requests = [log.predict_log.request for log in logs]
    assert {request.model_spec.signature_name for request in requests} == set(INPUTS)
    for request in requests:
        name = request.model_spec.signature_name
        types = [
            {key: x.dtype for key, x in inputs.items()} for inputs in (request.inputs, client.signatures[name].inputs)
        ]
        assert types[0] == types[1]
        replies = client.call(name, **{key: tf.make_ndarray(tensor) for key, tensor in request.inputs.items()})
        assert {reply["error"] for reply in replies} == {""}


def test_default_length_shrinks_as_models_grow():
    sizes = [(768, 12), (1024, 24), (1280, 36), (1600, 48)]
    assert [default_length(HParams(50257, 1024, width, 4, layers)) for width, layers in sizes] == [128, 64, 32, 16]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"seed": 1}, "seed is 1, but serving_default draws a fresh one"),
        ({"n": 2}, "n is 2"),
        ({"num_beams": 2}, "no beam search"),
        ({"top_p": 0}, "1 means off"),
        ({"topk": 3}, "did you mean top_k"),
        ({"xla": "no"}, "use a boolean"),
    ],
)
def test_bad_options_write_nothing(tiny, tmp_path, options, reason):
    with pytest.raises(GPT2Error, match=reason):
        tiny.export(tmp_path / "base", **options)
    assert not any(tmp_path.iterdir())


def test_weights_that_are_not_finite_are_refused(tiny, tmp_path):
    model = Model(tiny.hparams)
    model.weights["model/ln_f/b"].assign([np.nan] * tiny.hparams.n_embd)
    with pytest.raises(GPT2Error, match="NaN"):
        GPT2(model, tiny.encoder).export(tmp_path)


@pytest.mark.parametrize("precision", ["int8", pytest.param("bfloat16", marks=pytest.mark.slow)])
def test_reduced_precision_needs_xla(tmp_path, precision):
    gpt2 = GPT2.load(TINY, precision=precision)
    with pytest.raises(GPT2Error, match="only XLA can run"):
        gpt2.export(tmp_path)
    with Client(gpt2.export(tmp_path, xla=True), xla=True) as client:
        (reply,) = client.call("score", text=["Hello there"])
    np.testing.assert_allclose(reply["logprobs"], gpt2.score("Hello there")[0].logprobs, atol=1e-4)
