"""A monitor, a projector or a DMD on HDMI, through pygame."""

import os
import sys
import threading
import time
from contextlib import suppress

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.hardware.base import DeviceConfig, DeviceError, Display
from singlepixel.hardware.watchdog import close_on_error, translate_driver_errors
from singlepixel.preprocessing.dmd_geometry import DmdDevice

_SDL_HINTS = {
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
    "SDL_WINDOWS_DPI_AWARENESS": "permonitorv2",  # otherwise Windows scales the window, which blurs the pixels
    "SDL_VIDEO_MINIMIZE_ON_FOCUS_LOSS": "0",  # otherwise a click on the other monitor hides the patterns
    "SDL_VIDEO_MAC_FULLSCREEN_SPACES": "0",
    "SDL_NO_SIGNAL_HANDLERS": "1",
}
_HEADLESS_DRIVERS = ("offscreen", "dummy")
_DEFAULT_REFRESH_RATE = 60
"""In Hz, for a screen that reports none."""
_TIMED_FLIP_COUNT = 6


class Screen(Display):
    """A full-screen window on the monitor `screen_id`, or on the last monitor if that is empty."""

    def __init__(self, screen_id: str, config: DeviceConfig) -> None:
        if sys.platform == "darwin" and threading.current_thread() is not threading.main_thread():
            raise DeviceError("on macOS only the main thread can open the screen")
        for name, value in _SDL_HINTS.items():
            os.environ.setdefault(name, value)
        import pygame

        self._pygame = pygame
        with close_on_error(self.close), translate_driver_errors("the screen failed", pygame.error):
            self._open_window(screen_id, config)

    def _open_window(self, screen_id: str, config: DeviceConfig) -> None:
        pygame = self._pygame
        pygame.display.init()
        if pygame.display.get_driver() in _HEADLESS_DRIVERS and "SDL_VIDEODRIVER" not in os.environ:
            raise DeviceError("there is no screen: run this on the desktop that the projector is plugged into")
        if is_x11 := pygame.display.get_driver() == "x11":
            # An accelerated window loads Mesa's LLVM, after which importing triton (torch does) crashes the process.
            # X11 has a framebuffer of its own; Wayland and KMS need the accelerated one.
            os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
        self._desktop_sizes = pygame.display.get_desktop_sizes()
        screens = {str(index): size for index, size in enumerate(self._desktop_sizes)}
        screen_id = screen_id or str(len(screens) - 1)  # a projector comes after the computer's main monitor
        if screen_id not in screens:
            available = ", ".join(f"screen:{index} ({width}x{height})" for index, (width, height) in screens.items())
            raise DeviceError(
                f"there is no screen:{screen_id}, only {available}. Extend the desktop onto the projector"
            )
        size, index, window = screens[screen_id], int(screen_id), None
        if not is_x11:  # vsync needs the accelerated window
            with suppress(pygame.error):
                window = pygame.display.set_mode(size, pygame.FULLSCREEN | pygame.SCALED, display=index, vsync=1)
        self._window = window or pygame.display.set_mode(size, pygame.FULLSCREEN, display=index)
        refresh_rate = pygame.display.get_current_refresh_rate() or _DEFAULT_REFRESH_RATE
        # Without vsync, only a frame that lasts two refresh periods is certain to fill one.
        self.max_pattern_rate = (
            refresh_rate if window and self._is_flip_synchronized(refresh_rate) else refresh_rate / 2
        )
        self._geometry = config.create_geometry(DmdDevice(*self._window.get_size()))
        pygame.display.set_caption("singlepixel")
        pygame.mouse.set_visible(False)

    def _is_flip_synchronized(self, refresh_rate: float) -> bool:
        """Return whether a typical flip waits for the refresh. A driver may accept vsync and ignore it."""
        times = []
        for _ in range(_TIMED_FLIP_COUNT):
            self._pygame.display.flip()
            times.append(time.perf_counter())
        return bool(np.median(np.diff(times)) > 0.8 / refresh_rate)

    def show_mask(self, mask: NDArray) -> None:
        pygame, geometry = self._pygame, self._geometry
        grey = np.round(255 * mask.T).astype(np.uint8)
        with translate_driver_errors("the screen failed", pygame.error):
            surface = pygame.surfarray.make_surface(np.stack([grey] * 3, axis=-1))
            surface = pygame.transform.scale(surface, geometry.active_shape[::-1])
            self._window.blit(surface, (geometry.left, geometry.top))
            pygame.display.flip()
        self.process_events()

    def process_events(self) -> None:
        pygame = self._pygame
        for event in pygame.event.get():
            if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE):
                raise KeyboardInterrupt
            if event.type == pygame.WINDOWMINIMIZED:
                raise DeviceError("the window with the patterns was minimized")
            if event.type == pygame.WINDOWEXPOSED:
                pygame.display.flip()
        if len(pygame.display.get_desktop_sizes()) < len(self._desktop_sizes):
            raise DeviceError("a screen was unplugged")

    def close(self) -> None:
        self._pygame.display.quit()
