"""ViALUX's library, as `ctypes.CDLL` would load it for ALP4lib."""

import ctypes
import sys
import threading
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tests.fakes.optics import FaultInjector, compute_light

OK, NOT_IDLE, INVALID, MEMORY_FULL, IN_USE, REMOVED = 0, 1002, 1005, 1007, 1008, 1012
_MIN_FRAME_MICROSECONDS = 44
_LINUX_LIBRARY = "/usr/lib/x86_64-linux-gnu/libalp43.so"


def install_windows_registry(monkeypatch, paths):
    """Make the platform Windows, with a registry in which `paths` maps keys below HKLM to their value "Path"."""

    def open_key(root, name):
        if root != "HKLM" or name not in paths:
            raise FileNotFoundError(2, "The system cannot find the file specified")
        return nullcontext({"Path": (str(paths[name]), 1)})

    winreg = SimpleNamespace(HKEY_LOCAL_MACHINE="HKLM", OpenKey=open_key, QueryValueEx=lambda key, name: key[name])
    monkeypatch.setitem(sys.modules, "winreg", winreg)
    monkeypatch.setattr("ALP4.platform.system", lambda: "Windows")


class AlpLibrary:
    def __init__(self, optics, monkeypatch, size=(1024, 768), memory=48, fault=None, library_path=_LINUX_LIBRARY):
        self.optics, self.size, self.memory, self.fault = optics, size, memory, fault or FaultInjector()
        self.is_allocated = self.is_looping = False
        self.sequence, self.unblock, real_loader = None, threading.Event(), ctypes.CDLL

        def load_library(path, *rest, **keywords):
            if "alp" not in str(path).lower():
                return real_loader(path, *rest, **keywords)
            if Path(path) != Path(library_path):
                raise OSError(f"{path}: cannot open shared object file")
            return self

        monkeypatch.setattr(ctypes, "CDLL", load_library)
        monkeypatch.setattr("ALP4.platform.system", lambda: "Linux")

    def __getattr__(self, name):
        action = object.__getattribute__(self, name.removeprefix("Alp"))

        def call_function(*arguments):
            if self.fault == "hang":
                self.unblock.wait(60)
            if self.fault == "disconnect":
                return REMOVED
            return (
                action(*(getattr(argument, "_obj", getattr(argument, "value", argument)) for argument in arguments))
                or OK
            )

        return call_function

    def DevAlloc(self, index, flags, handle):
        self.is_allocated, handle.value = True, 1

    def DevInquire(self, device, kind, result):
        result.value = {2003: self.memory, 2021: 4, 2057: self.size[1], 2058: self.size[0]}[kind]

    def SeqAlloc(self, device, depth, count, handle):
        self.fault.count_operation()
        if self.sequence or count > self.memory or self.fault == "reject":
            return MEMORY_FULL
        assert depth == 1
        self.sequence, handle.value = {"lights": [None] * count, 2110: 0}, 0
        return OK

    def SeqControl(self, device, handle, kind, value):
        self.sequence[kind] = value

    def SeqPut(self, device, handle, first, count, pointer):
        (width, height), is_packed = self.size, self.sequence[2110] == 2
        row = {1024: 128, 1920: 256}[width] if is_packed else width
        data = np.frombuffer(ctypes.string_at(pointer, count * height * row), np.uint8).reshape(count, height, row)
        frames = np.unpackbits(data, axis=2)[..., :width] if is_packed else data >> 7
        assert first + count <= len(self.sequence["lights"])
        self.sequence["lights"][first : first + count] = [compute_light(frame, self.optics.scene) for frame in frames]

    def SeqTiming(self, device, handle, illumination, frame_time, delay, pulse, trigger_delay):
        if frame_time < _MIN_FRAME_MICROSECONDS or pulse >= frame_time:
            return INVALID
        self.sequence["timing"] = (frame_time / 1e6, pulse / 1e6)
        return OK

    def ProjStart(self, device, handle, loop=False):
        assert self.sequence[2104] == 2106, "only the uninterrupted mode is modelled"
        (period, pulse), self.is_looping = self.sequence["timing"], loop
        self.optics.play_sequence(self.sequence["lights"], period, period, pulse, loop)

    def ProjStartCont(self, device, handle):
        self.ProjStart(device, handle, loop=True)

    def DevHalt(self, device):
        self.is_looping = False

    def SeqFree(self, device, handle):
        if self.is_looping:
            return IN_USE
        self.sequence = None
        return OK

    def DevFree(self, device):
        if self.is_looping:
            return NOT_IDLE
        self.is_allocated = False
        return OK
