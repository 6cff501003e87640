"""OpenAI's weights: a TensorFlow checkpoint, which is an index and its data files, beside hparams.json."""

import contextlib
import math
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from gpt2_tf.checkpoint.files import GET_AGAIN, MAKE_ROOM, check_file, fault, write_json
from gpt2_tf.checkpoint.official import DATA, PREFIX
from gpt2_tf.checkpoint.tensors import StoredTensors, Weights
from gpt2_tf.hparams import HParams

_SHARD = re.compile(r"\.data-(\d{5})-of-(\d{5})")
_PLAIN_PATH = re.compile(r"[\w/.~+@= -]+", re.ASCII)
_READER_ERRORS = (tf.errors.OpError, RuntimeError, IndexError, ValueError)


class TensorFlowTensors(StoredTensors):
    def __init__(self, index: Path, shards: list[Path], prefix: Path) -> None:
        self.path, self._shards = index, shards
        try:
            self._reader = tf.train.load_checkpoint(str(prefix))
            self.shapes = {name: tuple(shape) for name, shape in self._reader.get_variable_to_shape_map().items()}
            dtypes = self._reader.get_variable_to_dtype_map()
        except (*_READER_ERRORS, MemoryError) as error:  # No checksum covers the lengths in an index's footer.
            raise fault(index, f"is cut off, damaged or not a TensorFlow checkpoint's index; {GET_AGAIN}") from error
        self.dtypes = {name: dtype.name for name, dtype in dtypes.items()}
        # The reader allocates a tensor before it looks at the file, so compare the sizes first.
        listed = sum(math.prod(self.shapes[name]) * dtype.size for name, dtype in dtypes.items() if dtype.is_floating)
        if (stored := sum(shard.stat().st_size for shard in shards)) < listed:
            cause = f"is cut off: there are {stored:,} bytes where {index.name} lists {listed:,}"
            raise fault(self._data_files(), f"{cause}; {GET_AGAIN}")

    def read(self, name: str) -> npt.NDArray[np.generic]:
        try:
            return np.asarray(self._reader.get_tensor(name))
        except _READER_ERRORS as error:
            cause = "fails its checksum" if "checksum" in str(error).lower() else "is cut off or damaged"
            remedy = f"{GET_AGAIN}, together with {self.path.name}"
            raise fault(self._data_files(), f"{cause} at the tensor {name}; {remedy}") from error

    def _data_files(self) -> str:
        return " or ".join([str(self._shards[0]), *(shard.name for shard in self._shards[1:])])


@contextlib.contextmanager
def open_tensors(index: Path, /) -> Iterator[StoredTensors]:
    prefix = index.absolute().with_suffix("")
    check_file(index)
    shards = _shards_of(index)
    for shard in shards:
        check_file(shard)
    if _PLAIN_PATH.fullmatch(prefix.as_posix().removeprefix(prefix.drive)) and not prefix.is_dir():
        yield TensorFlowTensors(index, shards, prefix)
        return
    # TensorFlow takes a path for a glob pattern, yet opens it literally, so no escaping serves: give it plain links.
    with tempfile.TemporaryDirectory() as links:
        for file in (index, *shards):
            Path(links, PREFIX + file.suffix).symlink_to(file.absolute())
        yield TensorFlowTensors(index, shards, Path(links, PREFIX))


def _shards_of(index: Path) -> list[Path]:
    """The data files that belong to `index`, whether or not all of them are there."""
    counts = {
        int(found[2])
        for file in index.parent.iterdir()
        if file.stem == index.stem and (found := _SHARD.fullmatch(file.suffix))
    }
    sets = [[index.with_suffix(f".data-{i:05}-of-{count:05}") for i in range(count)] for count in sorted(counts - {0})]
    whole = [shard for shards in sets if all(map(Path.exists, shards)) for shard in shards]
    return whole or (sets[0] if sets else [index.with_suffix(Path(DATA).suffix)])


def write(folder: Path, hparams: HParams, weights: Weights) -> None:
    """Empties `weights` as it goes. One save in name order gives OpenAI's files byte for byte."""
    names = sorted(weights)
    try:
        with tf.device("CPU"):
            tf.raw_ops.SaveV2(
                prefix=os.fsencode(folder.absolute() / PREFIX),
                tensor_names=names,
                shape_and_slices=[""] * len(names),
                # Unlike tf.constant, running an op lets TensorFlow free its working copy of each array at once.
                tensors=[tf.identity(weights.pop(name)) for name in names],
            )
    except tf.errors.OpError as error:
        reason = error.message.rpartition("; ")[2].partition(" [Op:")[0]
        raise fault(folder / DATA, f"cannot be written: {reason}; {MAKE_ROOM}") from error
    state = "".join(f'{key}: "{PREFIX}"\n' for key in ("model_checkpoint_path", "all_model_checkpoint_paths"))
    (folder / "checkpoint").write_bytes(state.encode())
    write_json(folder / "hparams.json", hparams.values())
