import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr


def read_frames(directory):
    return np.stack([np.asarray(Image.open(path)) for path in sorted(directory.glob("frame_*"))])


@pytest.mark.parametrize("device", ["dlp6500", "lightcrafter4500", "200x160"])
def test_export_round_trip(device, tmp_path):
    patterns = sp.hadamard((8, 16), count=30)
    sp.export(patterns, tmp_path / "out", device)
    assert_array_equal(sp.read_masks(tmp_path / "out", (8, 16)).masks(), patterns.masks())


def test_export_square_pixels_of_whole_mirrors(tmp_path):
    sp.export(sp.hadamard(32, count=1), tmp_path / "a", "dlp6500")
    sp.export(sp.hadamard(32, count=1), tmp_path / "b", "lightcrafter4500", region=(10, 20, 100, 300), invert=True)
    for frame, box in (
        (read_frames(tmp_path / "a")[0], (432, 12, 1488, 1068)),
        (~read_frames(tmp_path / "b")[0], (12, 74, 108, 266)),
    ):
        assert Image.fromarray(frame).getbbox() == box
    assert {path.stem for path in (tmp_path / "a/alignment").iterdir()} == {"all-on", "all-off", "cross", "f"}


def test_export_packed_and_alp_match_png(tmp_path):
    patterns = sp.bernoulli(8, count=25)
    manifests = {kind: sp.export(patterns, tmp_path / kind, "40x32", format=kind) for kind in ("png", "packed", "alp")}
    frames = read_frames(tmp_path / "png")
    assert_array_equal(np.fromfile(tmp_path / "alp/frames.bin", np.uint8).reshape(frames.shape), 255 * frames)
    packs = np.stack([np.asarray(Image.open(path))[..., ::-1] for path in sorted((tmp_path / "packed").glob("pack_*"))])
    planes = np.moveaxis(np.unpackbits(packs, axis=3, bitorder="little"), 3, 1).reshape(48, 32, 40)
    assert_array_equal(planes[:25], frames)
    assert not planes[25:].any()
    assert manifests["packed"]["playlist"]["padding"] == 23


@pytest.mark.parametrize(
    "patterns",
    [sp.hadamard(16), sp.hadamard(16, coding="signed"), sp.fourier(16), sp.haar(16, coding="signed")],
    ids=repr,
)
def test_export_frames_reconstruct_scene(patterns, run_cli, load_test_image, tmp_path):
    patterns.save("p.npz")
    assert "one image takes" in run_cli("export p.npz --device 48x48 --shuffle --calibration -o out")
    image = load_test_image((16, 16))
    np.savetxt("y.csv", 5 + np.tensordot(read_frames(tmp_path / "out"), np.kron(image, np.ones((3, 3))) / 9, 2))
    run_cli("reconstruct y.csv -p out -o x.npy --noise 0")
    assert compute_psnr(np.load("x.npy"), image) > 60


def test_export_failure_preserves_directory(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="not an empty directory"):
        sp.export(sp.hadamard(8), tmp_path)
    with pytest.raises(ValueError, match="do not fit"):
        sp.export(sp.hadamard(64, count=1), tmp_path / "out", "32x32")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_export_lightcrafter_grb_order_and_flash_warning(run_cli):
    patterns = sp.bernoulli(8, count=60)
    patterns.save("p.npz")
    output = run_cli("export p.npz --device lightcrafter4500 --format packed --region 0,0,8,16 -o out")
    assert "from flash" in output
    assert "loads" not in output
    red, green, blue = np.moveaxis(np.asarray(Image.open("out/pack_00000.bmp"))[:16:2, :8], 2, 0)
    played = [colour >> bit & 1 for colour in (green, red, blue) for bit in range(8)]
    assert_array_equal(played, patterns.masks(0, 24))
