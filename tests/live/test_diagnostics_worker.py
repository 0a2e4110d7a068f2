"""The diagnostics subprocess must not hang, nor make the live view wait forever."""

import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

import singlepixel as sp
from singlepixel.live.diagnostics_worker import DiagnosticsWorker


def test_diagnose_frame_times_out_and_restarts_process(monkeypatch):
    processes, popen = [], subprocess.Popen

    def start_blocked_process(command, **options):
        processes.append(popen([sys.executable, "-c", "import sys; sys.stdin.buffer.read()"], **options))
        return processes[-1]

    monkeypatch.setattr(subprocess, "Popen", start_blocked_process)
    monkeypatch.setattr("singlepixel.live.diagnostics_worker._TIMEOUT_SECONDS", 0.1)
    with closing(DiagnosticsWorker()) as worker:
        with pytest.raises(sp.InputError, match=r"took over 0\.1 s"):
            worker.diagnose_frame(sp.Stream(sp.hadamard(4), "pinv"), np.ones(16), 0)
        assert [process.poll() is None for process in processes] == [False, True]


def test_serve_requests_imports_scipy_before_reading_stdin():
    """On Windows, that import hangs while another thread is blocked on a piped standard input."""
    program = """
import os, sys, threading
from singlepixel.live.diagnostics_worker import serve_requests
threading.Thread.start = lambda thread: os._exit(0 if "scipy.linalg" in sys.modules else 1)
serve_requests()
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
