"""End-to-end tests of `singlepixel live`, with input in chunks smaller than a frame and its page in a browser."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from playwright.sync_api import expect, sync_playwright

import singlepixel as sp
from singlepixel.cli.flags import replace_keywords_with_flags
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.live.server import LiveServer
from singlepixel.live.session import Session
from singlepixel.live.sources import ReadingsChunk

PATTERNS = sp.hadamard(32, 0.25)
LENGTH = len(PATTERNS)
NO_PROXY_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
TIMEOUT_SECONDS = 90
"""Only a failing test waits this long."""
CHROMIUM_ARGUMENTS = ["--disable-gpu", "--disable-software-rasterizer"]
"""The page needs no GPU, so none is emulated."""
READ_CANVAS_SCRIPT = "[...document.getElementById('image').getContext('2d').getImageData(0, 0, 32, 32).data]"
expect.set_options(timeout=1000 * TIMEOUT_SECONDS)


@pytest.fixture(scope="module")
def browser_window():
    """One window for all tests, which each open a tab: a new window takes longer than most tests."""
    if not shutil.which("chromium"):
        pytest.skip("no chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_ARGUMENTS)
        window = browser.new_context(viewport={"width": 1040, "height": 640})
        window.new_page()  # keeps the window open
        yield window


@pytest.fixture
def page(browser_window):
    page, errors = browser_window.new_page(), []
    page.set_default_timeout(1000 * TIMEOUT_SECONDS)
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors


@pytest.fixture(scope="module")
def scenes(load_test_image):
    """Twelve distinct frames."""
    return np.stack([load_test_image() * (1 + 0.02 * np.sin(index + np.arange(32) / 8)) for index in range(12)])


class LiveProcess:
    """A running `singlepixel live` subprocess."""

    def __init__(self, process):
        self.process, self.address = process, process.stderr.readline().removeprefix("Open ").strip()
        assert self.address.startswith("http://127.0.0.1:"), self.address + process.stderr.read()

    def write_text(self, text):
        for start in range(0, len(text), 999):
            self.process.stdin.write(text[start : start + 999])
            self.process.stdin.flush()
            time.sleep(0.005)

    def write_values(self, values):
        self.write_text(format_lines(values))

    def wait_until(self, condition):
        for _ in range(20 * TIMEOUT_SECONDS):
            if condition(state := json.load(NO_PROXY_OPENER.open(f"{self.address}state"))):
                return state
            time.sleep(0.05)
        pytest.fail(f"the last state was {state}")

    def stop_process(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(TIMEOUT_SECONDS)
        return self.process.returncode, self.process.stdout.read() + self.process.stderr.read()


@contextmanager
def launch_live(directory, *arguments, **options):
    PATTERNS.save(directory / "p.npz")
    command = [sys.executable, "-m", "singlepixel", "live", "--port", "0", *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=directory, text=True, **pipes, **options) as process:
        try:
            yield LiveProcess(process)
        finally:
            process.kill()


def format_lines(values, line_format="{value!r}\n"):
    return "".join(line_format.format(time=n / 100, value=value) for n, value in enumerate(np.ravel(values).tolist()))


def wait_for_frame(page, frame_number):
    expect(page.locator("#caption")).to_have_text(re.compile(rf"Frame {frame_number}\b"))


def download_values(page):
    with page.expect_download() as download:
        page.click("#values")
    return np.load(download.value.path())


def read_grey_levels(page):
    return np.array(page.evaluate(READ_CANVAS_SCRIPT))[::4].reshape(32, 32)


def compute_correlation(first, second):
    return np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]


def test_live_handles_stalls_malformed_lines_overloads_and_pause(page, scenes, tmp_path):
    values = sp.simulate(scenes, PATTERNS, noise=0.02)
    with launch_live(tmp_path, "-p", "p.npz", "--record", "run.txt") as live:
        page.goto(live.address)
        expect(page.locator("#rate")).to_have_text("Waiting for readings")

        # Slow input displays the progress of the frame, and a stall is reported.
        for part in np.split(values[0, :40], 5):
            live.write_values(part)
            time.sleep(0.15)
        expect(page.locator("#pending")).to_have_text(f"40 of {LENGTH} readings")
        expect(page.locator("#rate")).to_contain_text("No readings for")
        for value in values[0, 40:100]:
            live.write_values(value)
            time.sleep(0.03)
            if (rate := page.inner_text("#rate")).startswith("One frame every"):
                break
        assert re.fullmatch(r"One frame every [\d.,]+ s", rate)
        live.write_values(values[0, 1 + list(values[0]).index(value) :])
        wait_for_frame(page, 1)

        # A malformed line is displayed as escaped text, whether it is extra or replaces a reading.
        live.write_text(format_lines(values[1, :70]) + "ERR timeout\n" + format_lines(values[1, 70:]))
        live.write_text(
            format_lines(values[2, :90]) + "<img src=x> ERR\n" + format_lines(values[2, 91:]) + format_lines(values[3])
        )
        wait_for_frame(page, 4)
        expect(page.locator("#notices")).to_contain_text("2 malformed line(s). The last: <img src=x> ERR")
        expect(page.locator("#notices")).to_contain_text("frames were resynchronized")
        assert not page.locator("img").count()
        fourth = download_values(page)
        assert compute_psnr(fourth, scenes[3]) > 24

        # An overload affects neither other frames nor the signal meter.
        live.write_values(np.r_[values[4, :50], 1e9, values[4, 51:]])
        wait_for_frame(page, 5)
        live.write_values(np.r_[values[5, :-1], 9.9e37])
        wait_for_frame(page, 6)
        expect(page.locator("#notices")).to_contain_text("9.9e+37 in place of reading")
        assert compute_correlation(read_grey_levels(page), scenes[5]) > 0.95
        assert read_grey_levels(page).std() > 40
        assert page.evaluate("document.getElementById('signal').value") > 0.8

        # Contrast scales about mid-grey, in both directions.
        baseline = read_grey_levels(page)
        page.fill("#contrast", "1")
        assert_allclose(read_grey_levels(page), np.clip(2 * baseline - 127.5, 0, 255), atol=2)
        page.fill("#contrast", "-1")
        assert np.ptp(read_grey_levels(page)) < 0.6 * np.ptp(baseline)
        page.fill("#contrast", "0")

        # Pausing freezes the image, and the frozen image is the one that is saved.
        page.click("#pause")
        expect(page.locator("#caption")).to_contain_text("Frame 6, paused")
        live.write_values(np.r_[values[6], values[7], values[8, :33]])
        expect(page.locator("#pending")).to_have_text(f"33 of {LENGTH} readings")
        paused_image = download_values(page)
        page.click("#pause")
        wait_for_frame(page, 8)

        live.process.stdin.close()
        expect(page.locator("#rate")).to_have_text("The input has ended")
        expect(page.locator("#file")).to_have_text(f"Saved {8 * LENGTH + 32} readings (8 whole frames) to run.txt.")
        page.reload()
        wait_for_frame(page, 8)
        last = download_values(page)
        assert live.stop_process()[0] == 0
        expect(page.locator("#rate")).to_contain_text("has stopped")
        assert_array_equal(download_values(page), last)
        with page.expect_download() as download:
            page.click("#snapshot")
        assert Path(download.value.path()).read_bytes().startswith(b"\x89PNG")
    video = sp.load_run(tmp_path / "run.txt").reconstruct("fast").image
    assert len(video) == 8
    assert_allclose(video[[3, 5, 7]], [fourth, paused_image, last], atol=1e-4)


def test_live_buttons_apply_fixes_to_view_and_recording(page, scenes, tmp_path, run_cli):
    values = np.r_[0.0, -sp.simulate(scenes, PATTERNS, noise=0.02).ravel()]
    with launch_live(tmp_path, "-p", "p.npz", "--record", "run.txt") as live:
        page.goto(live.address)
        live.write_values(values[: 2 * LENGTH + 50])
        wait_for_frame(page, 2)
        for fix in ("--lag 1", "--invert"):
            page.locator("#findings button", has_text=fix).click()
            expect(page.locator("#applied")).to_contain_text(fix)
        page.locator("#applied div", has_text="--invert").get_by_role("button", name="Undo").click()
        page.locator("#findings button", has_text="--invert").click()
        expect(page.locator("#applied")).to_contain_text("--invert")
        live.write_values(values[2 * LENGTH + 50 : 4 * LENGTH + 70])
        wait_for_frame(page, 4)
        displayed = download_values(page)
        assert compute_psnr(displayed, scenes[3]) > 24

        page.check("#errorMapEnabled")
        expect(page.locator("#errorCaption")).to_contain_text("Expected error of frame 4")

        # The selector shows the active method, after another client's change and after a rejected one.
        NO_PROXY_OPENER.open(f"{live.address}method/wiener", b"")
        expect(page.locator("#method")).to_have_value("wiener")
        page.route("**/method/tv", lambda route: route.fulfill(status=400, body="refused"))
        page.select_option("#method", "tv")
        expect(page.locator("#failures")).to_have_text("refused")
        expect(page.locator("#method")).to_have_value("wiener")
        page.select_option("#method", "pinv")
        live.wait_until(lambda state: state["method"] == "pinv")

        page.click("#record")
        expect(page.locator("#file")).to_contain_text("(4 whole frames) to run.txt")
        page.click("#record")
        expect(page.locator("#file")).to_contain_text("waiting for the first pattern")
        live.write_values(values[4 * LENGTH + 70 : 7 * LENGTH + 9])
        wait_for_frame(page, 7)
        for path in ("recording/stop", "recording/start"):  # twice within a second
            NO_PROXY_OPENER.open(live.address + path, b"")
        live.write_values(values[7 * LENGTH + 9 : 9 * LENGTH + 1])
        wait_for_frame(page, 9)
        code, output = live.stop_process()
    assert code == 0
    assert_array_equal(sp.read(tmp_path / "run.txt"), values[: 4 * LENGTH + 70])
    run_cli("reconstruct run.txt -p p.npz -m fast -o all.npy")
    assert_allclose(np.load("all.npy")[3], displayed, atol=1e-4)
    for name, expected in zip(re.findall(r"readings-\S+txt", output), (scenes[5:7], scenes[8]), strict=True):
        run_cli(f"reconstruct {name} -m fast -o part.npy")
        assert np.load("part.npy").shape == expected.shape
        assert np.min(compute_psnr(np.load("part.npy"), expected)) > 24


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process tree from /proc")
def test_live_follows_rewritten_file_and_leaves_no_child_after_kill(page, load_test_image, tmp_path):
    line_formats = [
        ("12:01:{time:06.3f} -> {value:.2f}\n", "utf-8"),
        ("{value:.2f} V\r\n", "utf-16"),
        ("{time}, {value}\n", "utf-8"),
    ]
    path = tmp_path / "growing.txt"
    path.touch()
    with launch_live(tmp_path, path.name, "-p", "p.npz") as live:
        page.goto(live.address)
        for rotation_count, (line_format, encoding) in enumerate(line_formats):
            scene = np.rot90(load_test_image(), rotation_count)
            values = np.tile(PATTERNS.forward(scene), 3)[: (2 - rotation_count % 2) * LENGTH + 30 + rotation_count]
            data = ("Ready\n" + format_lines(values, line_format)).encode(encoding)
            with path.open("wb", buffering=0) as file:
                for start in range(0, len(data), 333):
                    file.write(data[start : start + 333])
                    time.sleep(0.003)
            expect(page.locator("#pending")).to_have_text(f"{30 + rotation_count} of {LENGTH} readings")
            wait_for_frame(page, 2 - rotation_count % 2)
            assert compute_psnr(download_values(page), scene) > 24
        expect(page.locator("#notices")).to_contain_text("rewritten 2 time(s)")
        tasks = Path(f"/proc/{live.process.pid}/task").iterdir()
        children = [Path(f"/proc/{pid}/cmdline") for task in tasks for pid in (task / "children").read_text().split()]
        assert children
        live.process.kill()

    def is_running(child):
        try:
            return bool(child.read_bytes())
        except OSError:
            return False

    deadline = time.monotonic() + TIMEOUT_SECONDS
    while any(map(is_running, children)):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_live_full_disk_stops_only_recording(page, scenes, tmp_path):
    resource, values = pytest.importorskip("resource"), sp.simulate(scenes, PATTERNS, noise=0.02).ravel()
    with launch_live(tmp_path, "-p", "p.npz", "--record", "run.txt") as live:
        resource.prlimit(live.process.pid, resource.RLIMIT_FSIZE, (40_000, 40_000))
        page.goto(live.address)
        live.write_values(values)
        expect(page.locator("#failures")).to_contain_text("cannot write run.txt")
        wait_for_frame(page, 12)
        code, output = live.stop_process()
    recorded = np.loadtxt(tmp_path / "run.txt")
    assert (code, "Traceback" in output) == (1, False)
    assert f"Saved {len(recorded)} readings" in output
    assert_array_equal(recorded, values[: len(recorded)])
    assert len(sp.load_run(tmp_path / "run.txt").reconstruct("fast").image) == len(recorded) // LENGTH > 5


def test_live_displays_and_records_devices(page, load_test_image, tmp_path):
    sp.hadamard(32, 0.25, coding="signed").save(tmp_path / "signed.npz")
    np.save(tmp_path / "scene.npy", load_test_image())
    devices = ("--display", "sim", "--detector", "sim:scene.npy", "--pattern-rate", "3000")
    with launch_live(tmp_path, "-p", "signed.npz", *devices, "--record", "run.h5") as live:
        page.goto(live.address)
        live.wait_until(lambda state: state["frame_count"] > 2)
        assert compute_correlation(download_values(page), load_test_image()) > 0.95
        assert live.stop_process()[0] == 0
    assert sorted(os.listdir(tmp_path)) == ["p.npz", "run.h5", "scene.npy", "signed.npz"]  # noqa: PTH208
    assert compute_correlation(sp.load_run(tmp_path / "run.h5").reconstruct("fast").image[-1], load_test_image()) > 0.95


def test_live_overload_drops_frames_but_records_all_readings(tmp_path, load_test_image):
    readings = sp.simulate(np.stack([load_test_image()] * 200), PATTERNS, noise=0.1).ravel()[:-5]
    with launch_live(tmp_path, "-p", "p.npz", "--record", "run.txt", "--method", "best") as live:
        live.process.stdin.write(format_lines(readings))
        live.process.stdin.flush()
        live.wait_until(lambda state: state["dropped_count"] > 0)
        for path, headers, code in [
            ("recording/stop", {"Origin": "http://localhost:1"}, "403"),
            ("recording/stop", {"Host": "bench.example"}, "403"),
            ("method/p.npz", {}, "400"),
            ("apply/nothing", {}, "400"),
            ("undo/lag", {}, "400"),
        ]:
            with pytest.raises(urllib.error.HTTPError, match=code):
                NO_PROXY_OPENER.open(urllib.request.Request(live.address + path, b"", headers))
        assert live.stop_process()[0] == 0
    assert_array_equal(sp.read(tmp_path / "run.txt"), readings)


def test_live_stall_and_end_before_first_frame(page, tmp_path):
    with launch_live(tmp_path, "-p", "p.npz") as live:
        page.goto(live.address)
        expect(page.locator("#alert")).to_contain_text("flush=True. Windows PowerShell 5.1")
        live.write_text("1.5\n2.5\n-3\n4\n5\n6\n")
        expect(page.locator("#alert")).to_contain_text("The view is not live. Check the detector's cable")
        stdout, stderr = live.process.communicate("7", TIMEOUT_SECONDS)
    expected = f"The input ended before the first frame, after 7 of its {LENGTH} readings"
    assert (live.process.returncode, "7 readings" in stdout, expected in stderr) == (1, True, True)
    expect(page.locator("#rate")).to_contain_text("has stopped")
    expect(page.locator("#alertTitle")).to_have_text(expected)
    expect(page.locator("#alertAdvice")).to_contain_text("Check that --patterns")
    for control in ("#method", "#errorMapEnabled", "#pause", "#record"):
        expect(page.locator(control)).to_be_disabled()


@contextmanager
def open_session_page(page, patterns=PATTERNS):
    """Serve a session from this process, which starts faster than the command, and open its page."""
    with (
        closing(Session(sp.Stream(patterns), {}, print)) as session,
        closing(LiveServer(session, 0, replace_keywords_with_flags)) as server,
    ):
        page.goto(server.address)
        yield session


def click_fix(page, flag):
    page.locator("#findings button", has_text=flag).click()
    expect(page.locator("#applied")).to_contain_text(flag)


def feed_frames(page, session, values):
    """Pass `values` to `session`, and return the image that the page shows for the last frame that they complete."""
    session.process_chunk(ReadingsChunk(values))
    wait_for_frame(page, session.frames)
    return download_values(page)


def test_page_lag_fix_gives_scene_for_looped_simulation(page, scenes):
    values = sp.simulate(scenes[0], PATTERNS, noise=0.02, lag=1)
    with open_session_page(page) as session:
        feed_frames(page, session, np.tile(values, 2))
        click_fix(page, "--lag 1")
        while session.pictures.latest.stream is not session.stream:  # the current frame is reconstructed again
            page.wait_for_timeout(20)
        assert compute_psnr(session.pictures.latest.image, scenes[0]) > 24
        session.process_chunk(ReadingsChunk(values))  # with the lag, a frame ends within the next cycle
        for _ in range(3):
            assert compute_psnr(feed_frames(page, session, values), scenes[0]) > 24


def test_page_offset_and_polarity_fixes_in_any_order(page, scenes, tmp_path):
    light = sp.simulate(scenes[0], PATTERNS, noise=0.02)
    with open_session_page(page) as session:
        session.start_recording(tmp_path / "run.h5")
        feed_frames(page, session, 3000 - light)
        click_fix(page, "--offset")
        expect(page.locator("#findings p")).to_have_text([re.compile("^polarity")])
        click_fix(page, "--invert")
        assert compute_psnr(feed_frames(page, session, 3000 - light), scenes[0]) > 24

        # The meter falls with the light.
        expect(page.locator("#signal")).to_have_js_property("value", 1)
        feed_frames(page, session, 3000 - light / 2)
        assert page.evaluate("document.getElementById('signal').value") == pytest.approx(0.5, abs=0.02)

        # The button shows progress, and a fix after the end of the input still reaches the recording.
        page.locator("#applied div", has_text="--invert").get_by_role("button").click()
        expect(page.locator("#applied")).to_have_text(re.compile(r"^Applied --offset (2999|3000)[.\d]*Undo$"))
        session.finish_input()
        held_routes = []
        page.route("**/apply/*", lambda route: held_routes.append(route))
        page.locator("#findings button", has_text="--invert").click()
        expect(page.locator("#findings button", has_text="Applying")).to_be_disabled()
        while not held_routes:
            page.wait_for_timeout(20)
        held_routes[0].continue_()
        expect(page.locator("#applied")).to_contain_text("--offset -")
        expect(page.locator("#alertTitle")).to_have_text("The input has ended")

        page.fill("#contrast", "1")
        page.reload()
        expect(page.locator("#contrast")).to_have_value("1")
        expect(page.locator("#applied button")).to_have_count(2)
    expect(page.locator("#applied button:disabled")).to_have_count(2)
    assert compute_psnr(sp.load_run(tmp_path / "run.h5").reconstruct("fast", check=False).image[0], scenes[0]) > 24


def test_page_finds_start_within_frame(page, scenes, tmp_path):
    patterns = sp.hadamard(32, 0.5)
    values = sp.simulate(scenes[:4], patterns, noise=0.02).ravel()[300:]
    with open_session_page(page, patterns) as session:
        session.start_recording(tmp_path / "run.txt")
        feed_frames(page, session, values[:1100])
        expect(page.locator("#findings")).to_contain_text("The input began 300 readings into a frame")
        click_fix(page, "--lag 212")
        assert compute_psnr(feed_frames(page, session, values[1100:]), scenes[3]) > 24
    video = sp.load_run(tmp_path / "run.txt").reconstruct("fast", check=False).image
    assert compute_psnr(video, scenes[1:4]).min() > 24
