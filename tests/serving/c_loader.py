"""Runs a SavedModel through TF Serving's C++ loader, with no TensorFlow in Python.

Arguments: the version, the input's and the output's tensor names, and their two .npy files.
"""

import ctypes as c
import importlib.util
import sys
from pathlib import Path

import numpy as np

FLOAT = 1
folder = Path(importlib.util.find_spec("tensorflow").origin).parent
c.CDLL(str(folder / "libtensorflow_framework.so.2"), c.RTLD_GLOBAL)
library = c.CDLL(str(folder / "libtensorflow_cc.so.2"))


class Pointer(c.c_void_p):
    """ctypes would turn a plain one into an int."""


class Port(c.Structure):
    _fields_ = (("operation", Pointer), ("index", c.c_int))


def call(name, *arguments, result=Pointer):
    function = library[f"TF_{name}"]
    function.restype = result
    return function(*arguments)


def checked(name, *arguments):
    status = call("NewStatus")
    value = call(name, *arguments, status)
    if call("GetCode", status, result=c.c_int):
        sys.exit(call("Message", status, result=c.c_char_p).decode())
    return value


def port(tensor_name):
    name, index = tensor_name.split(":")
    return c.byref(Port(call("GraphOperationByName", graph, name.encode()), int(index)))


version, input_name, output_name, input_file, output_file = sys.argv[1:]
graph, tags, options = call("NewGraph"), (c.c_char_p * 1)(b"serve"), call("NewSessionOptions")
session = checked(
    "LoadSessionFromSavedModel", options, None, version.encode(), tags, 1, graph, None
)

images, answer = np.load(input_file), Pointer()
shape = (c.c_int64 * images.ndim)(*images.shape)
batch = call("AllocateTensor", FLOAT, shape, images.ndim, c.c_size_t(images.nbytes))
c.memmove(call("TensorData", batch), images.tobytes(), images.nbytes)
feed, fetch = (port(input_name), c.byref(batch), 1), (port(output_name), c.byref(answer), 1)
checked("SessionRun", session, None, *feed, *fetch, None, 0, None)
contents = c.string_at(
    call("TensorData", answer), call("TensorByteSize", answer, result=c.c_size_t)
)
np.save(output_file, np.frombuffer(contents, np.float32).reshape(len(images), -1))
