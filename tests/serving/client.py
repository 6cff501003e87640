"""Calls an export's signatures in a `loader` process, with rows in and rows out, as a REST client would."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
from tensorflow.core.protobuf import saved_model_pb2

from tests.serving import loader

GENERATE = {"max_new_tokens": 8, "temperature": 1, "top_k": 0, "top_p": 1, "repetition_penalty": 1, "seed": 0}


def meta_graph(folder):
    return saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0]


def columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def generate_row(prompt, **options):
    return {"prompt": prompt, "stop": "", **GENERATE, **options}


def id_inputs(sequences, padding=-7):
    width = max(map(len, sequences))
    return {"ids": [[*ids, *[padding] * (width - len(ids))] for ids in sequences], "length": list(map(len, sequences))}


def _array(values, dtype):
    if dtype is object:
        values = [text.encode() if isinstance(text, str) else text for text in values]
    return np.array(values, dtype)


def _rows(outputs):
    """Holds every reply to the contract: one first dimension, valid UTF-8, finite numbers, and zeros as padding."""
    assert all(array.dtype == object or np.isfinite(array).all() for array in outputs.values())
    lists = [[x.decode() for x in array] if array.dtype == object else array.tolist() for array in outputs.values()]
    rows = [dict(zip(outputs, values, strict=True)) for values in zip(*lists, strict=True)]
    for row in rows:
        for name in row.keys() & {"ids", "logprobs"}:
            assert len(row[name]) >= row["length"] and not any(row[name][row["length"] :])
            row[name] = row[name][: row["length"]]
    return rows


class Client:
    def __init__(self, folder, xla=False):
        self.folder, self.signatures = folder, meta_graph(folder).signature_def
        command = [sys.executable, "-P", loader.__file__, folder, str(xla)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def at_once(self, calls):
        """The rows of the reply to each (signature, inputs); the calls run in a thread each."""
        sent = []
        for name, inputs in calls:
            signature = self.signatures[name]
            feeds = {x.name: _array(inputs[key], loader.TYPES[x.dtype]) for key, x in signature.inputs.items()}
            sent.append((feeds, [signature.outputs[key].name for key in sorted(signature.outputs)]))
        pickle.dump(sent, self.process.stdin)
        self.process.stdin.flush()
        replies = []
        for (name, _), arrays in zip(calls, pickle.load(self.process.stdout), strict=True):
            if isinstance(arrays, Exception):
                raise arrays
            replies.append(_rows(dict(zip(sorted(self.signatures[name].outputs), arrays, strict=True))))
        return replies

    def call(self, signature, **inputs):
        return self.at_once([(signature, inputs)])[0]

    def generate(self, rows):
        return self.call("generate", **columns(rows))

    def memory(self, field):
        """A figure of the process in bytes: VmRSS for now, or VmHWM for the peak."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))
