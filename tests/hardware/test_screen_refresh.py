"""The screen's limit on the pattern rate, with SDL's dummy driver, which accepts vsync and ignores it."""

import time

import pytest

import singlepixel as sp

pygame = pytest.importorskip("pygame")
pytestmark = pytest.mark.filterwarnings("ignore:no fast renderer")


@pytest.mark.parametrize(("vsync", "max_rate"), [("working", 20), ("ignored", 10), ("refused", 10)])
def test_acquire_screen_rejects_rate_above_refresh(monkeypatch, vsync, max_rate):
    set_mode, requests = pygame.display.set_mode, []

    def open_window(*arguments, **keywords):
        requests.append(keywords.get("vsync"))
        if vsync == "refused" and keywords.get("vsync"):
            raise pygame.error("vsync is not available")
        return set_mode(*arguments, **keywords)

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(pygame.display, "set_mode", open_window)
    monkeypatch.setattr(pygame.display, "get_current_refresh_rate", lambda: 20)
    monkeypatch.setattr(pygame.display, "flip", lambda: time.sleep(1 / 20) if vsync == "working" else None)
    with pytest.raises(sp.InputError, match=f"limits it to {max_rate} frames/s"):
        sp.acquire(sp.hadamard(2), "screen", "none", pattern_rate=21)
    assert requests[0] == 1
