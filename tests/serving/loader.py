"""Runs an export as TF Serving does: through TensorFlow's C++ loader and session, with XLA off unless asked for.

This file is a program, as the switch is process-wide and the process must not import tensorflow. It reads pickled
lists of calls from standard input, runs each list's calls at once, and writes back the pickled outputs.
"""

import ctypes
import importlib.util
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

TYPES = {1: np.float32, 3: np.int32, 7: object, 9: np.int64}
STRING_SIZE = 24  # sizeof(TF_TString)


class Port(ctypes.Structure):
    _fields_ = [("operation", c_void_p), ("index", c_int)]


class Session:
    def __init__(self, folder, xla):
        package = Path(importlib.util.find_spec("tensorflow").origin).parent
        ctypes.CDLL(package / "libtensorflow_framework.so.2", ctypes.RTLD_GLOBAL)
        self.library = ctypes.CDLL(package / "libtensorflow_cc.so.2", ctypes.RTLD_GLOBAL)
        if not xla:
            self.library._ZN10tensorflow21DisableXlaCompilationEv()
        self.graph = self.c("NewGraph")
        options, tags = self.c("NewSessionOptions"), (c_char_p * 1)(b"serve")
        self.session = self.checked(
            "LoadSessionFromSavedModel", options, None, os.fsencode(folder), tags, 1, self.graph, None
        )

    def c(self, name, *arguments, returns=c_void_p):
        function = self.library[f"TF_{name}"]
        function.restype = returns
        result = function(*arguments)
        return c_void_p(result) if returns is c_void_p else result

    def checked(self, name, *arguments):
        status = self.c("NewStatus")
        result = self.c(name, *arguments, status)
        if self.c("GetCode", status, returns=c_int):
            raise RuntimeError(self.c("Message", status, returns=c_char_p).decode(errors="replace"))
        self.c("DeleteStatus", status)
        return result

    def ports(self, names):
        parts = [name.split(":") for name in names]
        ports = [Port(self.c("GraphOperationByName", self.graph, op.encode()), int(index)) for op, index in parts]
        return (Port * len(ports))(*ports)

    def to_tensor(self, array):
        code = next(code for code, dtype in TYPES.items() if array.dtype == dtype)
        size = array.size * (STRING_SIZE if array.dtype == object else array.itemsize)
        tensor = self.c("AllocateTensor", code, (c_int64 * array.ndim)(*array.shape), array.ndim, c_size_t(size))
        data = self.c("TensorData", tensor).value
        if array.dtype != object:
            ctypes.memmove(data, array.tobytes(), size)
            return tensor
        for index, text in enumerate(array.flat):
            place = c_void_p(data + index * STRING_SIZE)
            self.c("StringInit", place)
            self.c("StringCopy", place, text, c_size_t(len(text)))
        return tensor

    def to_array(self, tensor):
        dtype = TYPES[self.c("TensorType", tensor, returns=c_int)]
        axes = range(self.c("NumDims", tensor, returns=c_int))
        shape = [self.c("Dim", tensor, axis, returns=c_int64) for axis in axes]
        data, size = self.c("TensorData", tensor).value, self.c("TensorByteSize", tensor, returns=c_size_t)
        if dtype is not object:
            return np.frombuffer(ctypes.string_at(data, size), dtype).reshape(shape)
        places = [c_void_p(data + offset) for offset in range(0, size, STRING_SIZE)]
        texts = [
            ctypes.string_at(self.c("StringGetDataPointer", place), self.c("StringGetSize", place, returns=c_size_t))
            for place in places
        ]
        return np.array(texts, object).reshape(shape)

    def run(self, feeds, fetches):
        inputs = [self.to_tensor(array) for array in feeds.values()]
        outputs = (c_void_p * len(fetches))()
        fed = self.ports(feeds), (c_void_p * len(inputs))(*inputs), len(inputs)
        self.checked("SessionRun", self.session, None, *fed, self.ports(fetches), outputs, len(fetches), None, 0, None)
        tensors = [c_void_p(output) for output in outputs]
        arrays = [self.to_array(tensor) for tensor in tensors]
        for tensor in inputs + tensors:
            self.c("DeleteTensor", tensor)
        return arrays


def main(folder, xla):
    session = Session(folder, xla == "True")
    assert "tensorflow" not in sys.modules
    while sys.stdin.buffer.peek(1):
        calls = pickle.load(sys.stdin.buffer)
        with ThreadPoolExecutor(len(calls)) as pool:
            futures = [pool.submit(session.run, *call) for call in calls]
        pickle.dump([future.exception() or future.result() for future in futures], sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
