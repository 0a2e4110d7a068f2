"""Single-pixel imaging: pattern design, acquisition, diagnostics and compressive-sensing reconstruction.

>>> import numpy as np
>>> import singlepixel as sp
>>> patterns = sp.hadamard((64, 64), rate=0.1)
>>> readings = sp.simulate(np.eye(64), patterns, noise=0.01)
>>> sp.reconstruct(readings, patterns).shape
(64, 64)
"""

from singlepixel.diagnostics.corrections import Corrections
from singlepixel.diagnostics.detection import correct
from singlepixel.diagnostics.report import Finding, Report
from singlepixel.errors import InputError
from singlepixel.hardware.acquisition import acquire
from singlepixel.io.dmd_export import export, load_export
from singlepixel.io.masks import read_masks
from singlepixel.io.readings import read
from singlepixel.io.scenes import read_scene
from singlepixel.live.app import watch
from singlepixel.patterns import Patterns, Schedule
from singlepixel.patterns.block import BCS_UNET_MASKS, block
from singlepixel.patterns.concatenation import concatenate
from singlepixel.patterns.cyclic import cyclic
from singlepixel.patterns.dense import bernoulli, custom
from singlepixel.patterns.fourier import fourier
from singlepixel.patterns.haar import haar
from singlepixel.patterns.hadamard import hadamard
from singlepixel.patterns.interop import from_deepinv, from_spyrit, to_deepinv, to_spyrit
from singlepixel.patterns.learned import learned
from singlepixel.patterns.raster import raster
from singlepixel.patterns.rotating import rotating
from singlepixel.pipeline.adaptive_sampler import AdaptiveSampler, adaptive
from singlepixel.pipeline.api import diagnose, reconstruct
from singlepixel.pipeline.batch import reconstruct_files
from singlepixel.pipeline.loading import load_run
from singlepixel.pipeline.report_merging import FaultError
from singlepixel.pipeline.result import Result
from singlepixel.pipeline.run import Run
from singlepixel.pipeline.simulation import simulate
from singlepixel.pipeline.stream import Stream
from singlepixel.preprocessing.calibration import calibrate
from singlepixel.reporting.evaluation_report import Evaluation, evaluate
from singlepixel.reporting.plan_report import Plan, plan
from singlepixel.reporting.result_report import write_report
from singlepixel.reporting.run_plots import plot_diagnosis, plot_trace
from singlepixel.solvers.ap import AP
from singlepixel.solvers.base import Solver
from singlepixel.solvers.cgd import CGD
from singlepixel.solvers.dgi import DGI
from singlepixel.solvers.pretrained import load_patterns
from singlepixel.solvers.reconstructor import Reconstructor
from singlepixel.solvers.registry import METHODS
from singlepixel.solvers.sparse import Sparse
from singlepixel.solvers.torch_conversion import to_torch
from singlepixel.solvers.tv import TV
from singlepixel.solvers.uncertainty.error_maps import error_map, expected_psnr
from singlepixel.solvers.video.temporal import VideoReconstructor
from singlepixel.timing.extraction import from_trace
from singlepixel.version import __version__

__all__ = [
    "AP",
    "BCS_UNET_MASKS",
    "CGD",
    "DGI",
    "METHODS",
    "TV",
    "AdaptiveSampler",
    "Corrections",
    "Evaluation",
    "FaultError",
    "Finding",
    "InputError",
    "Patterns",
    "Plan",
    "Reconstructor",
    "Report",
    "Result",
    "Run",
    "Schedule",
    "Solver",
    "Sparse",
    "Stream",
    "VideoReconstructor",
    "__version__",
    "acquire",
    "adaptive",
    "bernoulli",
    "block",
    "calibrate",
    "concatenate",
    "correct",
    "custom",
    "cyclic",
    "diagnose",
    "error_map",
    "evaluate",
    "expected_psnr",
    "export",
    "fourier",
    "from_deepinv",
    "from_spyrit",
    "from_trace",
    "haar",
    "hadamard",
    "learned",
    "load_export",
    "load_patterns",
    "load_run",
    "plan",
    "plot_diagnosis",
    "plot_trace",
    "raster",
    "read",
    "read_masks",
    "read_scene",
    "reconstruct",
    "reconstruct_files",
    "rotating",
    "simulate",
    "to_deepinv",
    "to_spyrit",
    "to_torch",
    "watch",
    "write_report",
]
