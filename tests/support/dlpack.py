"""Stands in for a library of GPU arrays."""

import ctypes


class LabelledCuda:
    """An array whose DLPack capsule says that it is on a GPU."""

    DEVICE_TYPE_OFFSET = 8

    def __init__(self, array):
        self.array = array
        self.shape = array.shape
        self.streams = []

    def __dlpack_device__(self):
        return (2, 0)

    def __dlpack__(self, stream):
        self.streams.append(stream)
        capsule = self.array.__dlpack__()
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_int32.from_address(address + self.DEVICE_TYPE_OFFSET).value = 2
        if self.array.size == 0:
            # As in PyTorch, an empty tensor has no address.
            ctypes.c_void_p.from_address(address).value = None
        return capsule
