import json
import wave

import h5py
import numpy as np
import openpyxl
import pytest
import scipy.io
import scipy.linalg
from nptdms import ChannelObject, TdmsWriter
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import wavfile

import singlepixel as sp
from tests.io.readings_cases import VALUES


def test_read_binary_formats(tmp_path):
    time = np.arange(40) / 1000
    scipy.io.savemat(tmp_path / "a.mat", {"run": {"t": time, "volts": VALUES[:, None], "gain": 3, "note": "x"}})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["daq/time"], file["daq/ai0"] = time, VALUES
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment([ChannelObject("daq", "Time", time), ChannelObject("daq", "ai0", VALUES)])
    wavfile.write(tmp_path / "a.wav", 8000, VALUES.astype(np.float32))
    workbook = openpyxl.Workbook()
    for row in (["Run 7"], [], ["t", "V"], *zip(time, VALUES, strict=True)):
        workbook.active.append(row)
    workbook.create_sheet("Notes").append(["Taken on 2 January 2027, gain 10"])
    workbook.save(tmp_path / "a.xlsx")
    for path in tmp_path.iterdir():
        assert_allclose(sp.read(path), VALUES, rtol=1e-6, atol=1e-8, err_msg=str(path))


def test_read_matlab_cells_as_frames(tmp_path):
    cells = np.empty(3, object)
    cells[:] = [VALUES * n for n in range(3)]
    scipy.io.savemat(tmp_path / "a.mat", {"frames": cells})
    assert_array_equal(sp.read(tmp_path / "a.mat"), np.outer(range(3), VALUES))


def test_read_rejects_pickle(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(ValueError, match=r"not a \.npy file"):
        sp.read(tmp_path / "a.npy")


def test_read_ignores_unrelated_variables(write_text, tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"data": [np.arange(40) / 1000, VALUES]})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["kind"], file["volts"], file["nothing"] = np.dtype(float), VALUES, h5py.Empty("f")
    write_text(json.dumps({"rate": 1000, "readings": VALUES.tolist()}), "a.json")
    write_text(json.dumps([{"t": n, "v": v} for n, v in enumerate(VALUES)]), "records.json")
    workbook = openpyxl.Workbook()
    for row in (["light", None, "mean"], [VALUES[0], None, VALUES.mean()], [VALUES[1], 7], *VALUES[2:, None].tolist()):
        workbook.active.append(row)
    workbook.save(tmp_path / "a.xlsx")
    for path in tmp_path.iterdir():
        assert_array_equal(sp.read(path), VALUES, err_msg=str(path))
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment([ChannelObject("g", "Dev1/ai0", VALUES), ChannelObject("g", "Dev1/ai1", -VALUES)])
    assert_array_equal(sp.read(tmp_path / "a.tdms", variable="Dev1/ai0"), VALUES)


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_read_wav_scales_any_bit_depth(width, tmp_path):
    samples = [0.5, -0.25, 0, -1]
    whole = [int(2 ** (8 * width - 1) * (sample + (width == 1))) for sample in samples]
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, width, 8000, 0, "NONE", ""))
        file.writeframes(b"".join(index.to_bytes(width, "little", signed=width > 1) for index in whole))
    assert sp.read(tmp_path / "a.wav").tolist() == samples
