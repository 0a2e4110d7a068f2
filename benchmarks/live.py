"""Throughput and latency of `singlepixel live` at 20,000 readings/s, 64x64 and 5% sampling. Requires Linux.

python benchmarks/live.py [--seconds 60] [--error-map]

The readings are written as text to a pipe in chunks of one millisecond, and are recorded. A WebSocket client requests
the image as the page does.
"""

import argparse
import asyncio
import itertools
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import aiohttp
import numpy as np
from skimage.data import camera

import singlepixel as sp
from singlepixel.io.images import resize_image
from singlepixel.simulation.moving_scene import MovingScene

READINGS_PER_SECOND, CHUNK_SIZE = 20_000, 20


def write_chunks(pipe, chunks, stop):
    start = time.monotonic()
    for index, chunk in enumerate(itertools.cycle(chunks)):
        if stop.is_set():
            return
        time.sleep(max(0, start + index * CHUNK_SIZE / READINGS_PER_SECOND - time.monotonic()))
        pipe.write(chunk)


def get_resource_usage(process):
    """Return the CPU seconds and resident megabytes of `process`, excluding its diagnostics subprocess."""
    ticks = sum(map(int, Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]))
    memory = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    return {"cpu": ticks / os.sysconf("SC_CLK_TCK"), "megabytes": int(memory) // 1024, "time": time.monotonic()}


async def poll_states(process, address, seconds, error_map):
    states, start = [], time.monotonic()
    async with aiohttp.ClientSession() as client, client.ws_connect(f"{address}watch") as socket:
        if error_map:
            await client.post(f"{address}error/start")
        while time.monotonic() - start < seconds:
            await asyncio.sleep(0.033)
            await socket.send_str("")
            states.append(await socket.receive_json() | {"image": None, "error": None} | get_resource_usage(process))
    return states


def run_benchmark(seconds, error_map):
    patterns, scene = sp.hadamard(64, 0.05), MovingScene(0.7 * resize_image(camera(), (64, 64)))
    values = sp.simulate(np.stack([scene.render_frame(index / 100) for index in range(600)]), patterns, noise=0.2)
    chunks = ["".join(f"{value:.4f}\n" for value in row).encode() for row in values.reshape(-1, CHUNK_SIZE)]
    with tempfile.TemporaryDirectory() as directory:
        patterns.save(f"{directory}/p.npz")
        command = [sys.executable, "-m", "singlepixel", "live", "-p", "p.npz", "--port", "0", "--record", "run.txt"]
        with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stderr=subprocess.PIPE, cwd=directory) as process:
            address, stop = process.stderr.readline().split()[1].decode(), threading.Event()
            (writer := threading.Thread(target=write_chunks, args=(process.stdin, chunks, stop))).start()
            states = asyncio.run(poll_states(process, address, seconds, error_map))
            stop.set()
            writer.join()
            process.terminate()
    steady_states = states[len(states) // 10 :]
    deltas = {name: steady_states[-1][name] - steady_states[0][name] for name in ("frame_count", "cpu", "time")}
    print(
        f"{deltas['frame_count'] / deltas['time']:.1f} frames/s,",
        f"{states[-1]['dropped_count']} skipped, {states[-1]['slip_count']} slips;",
        f"latency {np.median([state['latency_ms'] for state in steady_states]):.1f} ms,",
        f"maximum {max(state['max_latency_ms'] for state in steady_states):.1f} ms;",
        f"{1000 * deltas['cpu'] / deltas['frame_count']:.1f} ms of CPU per frame;",
        f"memory {steady_states[0]['megabytes']} to {steady_states[-1]['megabytes']} MB",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--error-map", action="store_true")
    run_benchmark(**vars(parser.parse_args()))
