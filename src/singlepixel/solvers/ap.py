"""Reconstruction by alternating projection."""

from dataclasses import dataclass

from singlepixel.arrays import Array, compute_max_abs, compute_rms, get_namespace, to_float32
from singlepixel.inference.modes import get_modes
from singlepixel.patterns import Patterns
from singlepixel.solvers.base import Solver
from singlepixel.validation import validate_finite, validate_integer


@dataclass
class AP(Solver):
    """Alternating projection between nonnegative images and images that are consistent with the readings.

    For the measurement matrix A and the readings y, it solves the feasibility problem::

        find x   subject to   A x = y,  x >= 0

    It starts from ``x = A^+ y``, where ``A^+`` is the pseudoinverse, repeats::

        x <- |x| + A^+ (y - A |x|)

    and returns the magnitude of the last iterate. It suits sparse scenes on a black background.

    Parameters
    ----------
    iterations : int
        The maximum number of iterations, at least 1.
    tolerance : float
        Stop once the residual, the RMS of the correction ``A^+ (y - A |x|)`` relative to that of x, is at most this.

    Raises
    ------
    InputError
        If `iterations` is not a positive integer, or `tolerance` is negative or not finite.

    References
    ----------
    K. Guo, S. Jiang and G. Zheng, "Multilayer fluorescence imaging on a single-pixel detector", Biomedical Optics
    Express 7, 2016.

    L. Bian, J. Suo, Q. Dai and F. Chen, "Experimental comparison of single-pixel imaging algorithms", Journal of the
    Optical Society of America A 35, 2018.

    Examples
    --------
    >>> sp.Reconstructor(sp.hadamard(8, 0.5), sp.AP(iterations=200))(np.ones(32)).shape
    (8, 8)
    """

    name = "ap"
    iterations: int = 60
    tolerance: float = 0.0

    def __post_init__(self) -> None:
        validate_integer(self.iterations, "`iterations=`")
        validate_finite(self.tolerance, "`tolerance=`", 0, inclusive=True)

    def prepare(self, patterns: Patterns) -> None:
        """Precompute the pseudoinverse of `patterns`."""
        super().prepare(patterns)
        self._modes = get_modes(patterns, use_identity_prior=True)

    def __call__(self, readings: Array) -> Array:
        xp, modes = get_namespace(readings), self._modes
        x = modes.synthesize_images(modes.decode_readings(readings))
        # Readings of inverted polarity describe the negative of a scene.
        scale = compute_max_abs(x) * (1 - 2.0 * (xp.sum(x, axis=(1, 2), keepdims=True) < 0))
        x = to_float32(x / scale)
        z = modes.analyze_images(x)
        for iteration in range(1, self.iterations + 1):
            x = xp.abs(x)
            correction = modes.synthesize_images(z - modes.analyze_images(x))
            x = x + correction
            if self.tolerance or iteration == self.iterations:
                residual = (compute_rms(correction) / compute_rms(x, floor=1e-12))[:, 0, 0]
                if xp.all(residual <= self.tolerance):
                    break
        self.batch_info = {"residual": residual}
        return xp.abs(x) * scale
