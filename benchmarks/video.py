"""Measure the PSNR gain from alternating pattern sets on video clips.

python benchmarks/video.py [CLIP ...]
"""

import argparse
from pathlib import Path

import numpy as np

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.io.images import resize_image
from singlepixel.io.video import iter_video_frames


def print_rotating_gain(clip):
    frames = np.stack([resize_image(frame, (64, 64)) for frame in iter_video_frames(clip)])
    fixed_patterns, schedule = sp.hadamard(64, 0.1), sp.rotating(64, 0.1)
    readings = sp.simulate(frames, schedule)
    for noise in (0, "auto"):
        fixed_psnr = compute_psnr(
            sp.reconstruct(sp.simulate(frames, fixed_patterns), fixed_patterns, noise=noise), frames
        )
        filtered, independent = (
            compute_psnr(sp.reconstruct(readings, schedule, noise=noise, temporal=t), frames) for t in (True, False)
        )
        print(
            f"{clip.name}, noise {noise}: {fixed_psnr.mean():.2f} dB frame by frame,",
            f"{filtered.mean() - fixed_psnr.mean():+.2f} dB rotating;",
            end=" ",
        )
        print(f"the worst frame is {(filtered - independent).min():+.2f} dB relative to independent frames", flush=True)


def print_random_mask_gain(clip):
    frames = np.stack([resize_image(frame, (64, 64)) for frame in iter_video_frames(clip)])
    schedule = sp.Schedule([sp.bernoulli(64, 0.1, seed=seed) for seed in range(4)])
    readings = sp.simulate(frames, schedule)
    for noise in (0, "auto"):
        filtered, independent = (
            compute_psnr(sp.reconstruct(readings, schedule, noise=noise, temporal=t), frames) for t in (True, False)
        )
        print(
            f"{clip.name}, noise {noise}, four sets of random masks: {independent.mean():.2f} dB frame by frame,",
            f"{(filtered - independent).mean():+.2f} dB with filtering;",
            f"the worst frame {(filtered - independent).min():+.2f} dB",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="*", type=Path)
    options = parser.parse_args()
    for path in options.clips:
        print_rotating_gain(path)
        print_random_mask_gain(path)
