"""The tables and figures of the SPI-GAN and BCS-UNet papers as trials, each extended with the method `best`."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product, zip_longest
from typing import Any

from singlepixel.errors import InputError
from singlepixel.evaluation import published
from singlepixel.evaluation.trials import CurveFigure, ReportSection, TableCell, Trial, TrialTable, format_rate

LETTERS = "FGHSR+"
"""The images of the built-in dataset "letters", in order."""

_GAN_TRIAL = Trial("", "stl10", "bernoulli", 64, 0.25)
_GAN_RATES = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3)
_GAN_NOISE_LEVELS = (1e-4, 3e-4, 5e-4, 8e-4, 1e-3, 3e-3, 8e-3, 2e-2)
_GAN_UNSEEN_DATASETS = ("cbsd68", "mandrill", "urban100", "set14", "sunhays80", "bsds300")
_BLOCK_METHODS = ("tv", "reconnet", "scsnet", "bcs-unet", "best")
_BLOCK_DATASETS = {"emnist": (32, "digits"), "svhn": (32, "svhn"), "stl10": (96, "photos")}
"""The image size and the model's training data for each dataset."""
_MASK_COUNTS = (1, 2, 3, 4)
_SIMULATION_NOTE = "Simulated cut-outs. The paper shows pictures from its bench, and gives no figures."


def _build_gan_table(title: str, values: dict[str, list[str]], columns: dict[str, Trial], metric: Any) -> TrialTable:
    """Return a table with a row for each method in the published `values`, and one for `best`."""
    cells = [
        TableCell(method, column, replace(trial, method=method), value or "")
        for method, row in (values | {"best": list[str]()}).items()
        for (column, trial), value in zip_longest(columns.items(), row)
    ]
    return TrialTable(f"SPI-GAN Table {title}", cells, metric)


def _build_spi_gan_sections() -> dict[str, ReportSection]:
    rates = {format_rate(rate): replace(_GAN_TRIAL, rate=rate) for rate in _GAN_RATES}
    levels = {f"{level:g}": replace(_GAN_TRIAL, noise_level=level) for level in _GAN_NOISE_LEVELS}
    datasets = {name: replace(_GAN_TRIAL, data=name) for name in _GAN_UNSEEN_DATASETS}
    times = _build_gan_table("VII: imaging time", published.TIMES, {"15%": rates["15%"]}, "time")
    return {
        "1": _build_gan_table("I: PSNR by sampling rate", published.SPI_GAN_PSNR, rates, "psnr"),
        "2": _build_gan_table("II: SSIM by sampling rate", published.SPI_GAN_SSIM, rates, "ssim"),
        "3": _build_gan_table("III: PSNR by noise level", published.NOISE_PSNR, levels, "psnr"),
        "4": _build_gan_table("IV: SSIM by noise level", published.NOISE_SSIM, levels, "ssim"),
        "5": _build_gan_table("V: PSNR on other data sets", published.UNSEEN_PSNR, datasets, "psnr"),
        "6": _build_gan_table("VI: SSIM on other data sets", published.UNSEEN_SSIM, datasets, "ssim"),
        "7": replace(times, note="The total adds the patterns' display at 20 kHz. The paper used a GTX 1080 Ti."),
        "fig6": CurveFigure("SPI-GAN Fig. 6: learning rates", "learning rate", ["8e-05", "0.0002"]),
        "fig7": CurveFigure("SPI-GAN Fig. 7: sampling rates", "sampling rate", list(rates)),
        "fig9": CurveFigure("SPI-GAN Fig. 9: residual learning", "skips", ["with skips", "without skips"]),
    }


def _build_block_trial(dataset: str, mask_count: int, image_index: int | None = None) -> Trial:
    """Return a BCS-UNet trial with `mask_count` masks for each 4x4 block."""
    size, trained_on = _BLOCK_DATASETS.get(dataset, (32, "photos"))
    return Trial("bcs-unet", dataset, "bcs-unet", size, mask_count / 16, trained_on=trained_on, image_index=image_index)


def _build_letter_trial(letter: str, mask_count: int) -> Trial:
    return _build_block_trial("letters", mask_count, LETTERS.index(letter))


def _build_block_row(row: str, trial: Trial, values: Iterable[str] = ()) -> list[TableCell]:
    """Return a cell for each method that the BCS-UNet paper compares, with its published value."""
    pairs = zip_longest(_BLOCK_METHODS, values)
    return [TableCell(row, method, replace(trial, method=method), value or "") for method, value in pairs]


def _build_sample_table(table_number: int, dataset: str, mask_count: int) -> TrialTable:
    """Return the table of the first two images of `dataset`."""
    cells = []
    for index in (0, 1):
        values = published.BCS_UNET_SAMPLES[f"{dataset}-{index}"]
        cells += _build_block_row(f"image {index}", _build_block_trial(dataset, mask_count, index), values)
    title = f"BCS-UNet Table {table_number}: samples of {dataset} at {format_rate(mask_count / 16)}"
    return TrialTable(title, cells, note="The paper's samples are other images.")


def _build_bcs_unet_sections() -> dict[str, ReportSection]:
    averages = []
    for name, count in product(_BLOCK_DATASETS, _MASK_COUNTS):
        values = published.BCS_UNET[f"{name}-{count}"]
        averages += _build_block_row(f"{name} {format_rate(count / 16)}", _build_block_trial(name, count), values)
    models = [
        TableCell(letter, f"trained on {source}", replace(_build_letter_trial(letter, 4), trained_on=source))
        for letter, source in product("FGH", ("digits", "svhn", "photos"))
    ]
    ratios = [
        TableCell(letter, format_rate(count / 16), _build_letter_trial(letter, count))
        for letter, count in product("S+", _MASK_COUNTS)
    ]
    methods = [cell for letter in "GHR" for cell in _build_block_row(letter, _build_letter_trial(letter, 1))]
    return {
        "1": TrialTable("BCS-UNet Table 1: PSNR / SSIM by data set and ratio", averages),
        "2": _build_sample_table(2, "svhn", 4),
        "3": _build_sample_table(3, "stl10", 2),
        "4": TrialTable("BCS-UNet Table 4: training data, at 25%", models, note=_SIMULATION_NOTE),
        "5": TrialTable("BCS-UNet Table 5: sampling ratios", ratios, note=_SIMULATION_NOTE),
        "6": TrialTable("BCS-UNet Table 6: methods, at 6.25%", methods, note=_SIMULATION_NOTE),
    }


def build_preset(name: str) -> list[ReportSection]:
    """Return all sections of a paper, such as "spi-gan", or one of them, such as "spi-gan-3" or "spi-gan-fig9"."""
    papers = {"spi-gan": _build_spi_gan_sections(), "bcs-unet": _build_bcs_unet_sections()}
    sections = {f"{paper}-{key}": section for paper in papers for key, section in papers[paper].items()}
    if name not in (*sections, *papers):
        raise InputError(f"unknown preset {name!r}; choose from {', '.join([*papers, *sections])}")
    return list(papers[name].values()) if name in papers else [sections[name]]
