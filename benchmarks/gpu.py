"""Measure the frame rate on a GPU: batches of 64x64 Hadamard frames at 10%, with default settings."""

import statistics
import time

import torch

import singlepixel as sp

FRAME_COUNT = 16384

if __name__ == "__main__":
    patterns = sp.hadamard(64, 0.1)
    scenes = torch.nn.functional.interpolate(torch.rand(FRAME_COUNT, 1, 16, 16, device="cuda"), 64, mode="bicubic")[
        :, 0
    ]
    readings = sp.simulate(scenes, patterns, noise=0.1).float()
    for method in ("fast", "best"):
        reconstructor, durations = sp.Reconstructor(patterns, method), []
        for _ in range(4):
            start = time.perf_counter()
            reconstructor(readings)
            torch.cuda.synchronize()
            durations.append(time.perf_counter() - start)
        frame_rate = FRAME_COUNT / statistics.median(durations[1:])  # the first call is a warm-up
        print(f"{torch.cuda.get_device_name()}, {method}: {frame_rate:,.0f} frames/s")
