"""Random text files with known readings. To fuzz the parser: `python tests/text_format_cases.py SECONDS [SEED]`."""

import random
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

import singlepixel as sp
from singlepixel.io.readings import load_readings
from singlepixel.io.text.stream_parser import LineReader

PREAMBLES = [
    ["Run 7 of 2027"],
    ["Starting...", "Baud: 115200", "Ready"],
    ["# gain 10", "# 128 samples"],
    ["Model{s}MSO44", "Record Length{s}1250", "Sample Interval{s}4{d}0e-05", ""],
    ["2027-01-02 12:01:33", "Sample rate{s}1000", "Channels{s}1"],
    ["1000", "Hz"],
]
FOOTERS = [["Done"], ["", "End of data"], ["Total{s}12345"], ["mean: 0{d}64", "took 37 s"], ["", "", ""]]


def _generate_readings(rng, count):
    """Return the text of each reading, with a decimal point and no digit grouping."""
    level = rng.choice([1e-6, 0.003, 0.6, 2.5, 40, 512, 900, 3000, 2e6])
    spread = rng.choice([0.02, 0.1, 0.4, 1.5])
    values = [level * (1 + rng.gauss(0, spread)) for _ in range(count)]
    values[0] = rng.choice([values[0], 2 * level, 2 * level, 0])
    templates = ["{!r}", "{:g}", "{:e}", "{:+.6E}"] + ["{:.2f}", "{:.3f}", "{:.4f}"] * (level > 0.1)
    template = rng.choice(templates + ["{:.0f}"] * 6 * (level > 100))
    return [template.format(float(value)) for value in values]


def _group_thousands(text):
    """Insert _ between thousands."""
    return text if "e" in text.lower() else re.sub(r"^(-?)(\d+)", lambda match: f"{match[1]}{int(match[2]):_}", text)


def _generate_other_columns(rng, count):
    """Return (name, unit, cells) for the columns that are not the signal."""
    start, step, ticks = rng.choice([0, 1, 1000, 86000]), rng.choice([1, 5, 37]), []
    for _ in range(count):
        ticks.append((ticks[-1] if ticks else start) + step + rng.randint(0, 2))
    first, wrap = rng.choice([0, 1]), rng.choice([64, 100, 256])
    clock = [f"12:{t // 60000 % 60:02}:{t // 1000 % 60:02}.{t % 1000:03}" for t in ticks]
    choices = [
        (rng.choice(["index", "pattern", "n", "Nr"]), "", [str(first + n) for n in range(count)]),
        ("seq", "", [str(n % wrap) for n in range(count)]),
        ("left", "", [str(count - n) for n in range(count)]),
        (rng.choice(["millis", "t", "uptime"]), "ms", list(map(str, ticks))),
        ("Time", "s", [f"{(n - 10 * first) * step / 1000:.4f}" for n in range(count)]),
        ("epoch", "", [f"{1.8e9 + t / 1000:.3f}" for t in ticks]),
        ("when", "", ["2027-01-02 " + text for text in clock] if first else clock),
        ("gain", "", ["10"] * count),
        ("status", "", ["ok"] * count),
    ]
    return rng.sample(choices, rng.choice([0, 1, 1, 1, 2, 2, 3]))


def generate_text_file(seed, allow_numeric_header=True):
    """Return the content of a random file, its readings, and the keywords that a user might specify."""
    rng = random.Random(seed)
    count = rng.choice([16, 24, 40, 64, 128, 128, 500])
    texts = _generate_readings(rng, count)
    separator = rng.choice([",", ",", ", ", ";", "; ", "\t", " ", "   ", " | "])
    decimal_mark = rng.choice("...,")
    thousands = rng.choice([""] * 9 + ["\u00a0", "'", ".,"[decimal_mark == "."]])
    cells = [_group_thousands(text) if thousands else text for text in texts]
    columns = _generate_other_columns(rng, count)
    columns.insert(
        rng.randint(0, len(columns)), (rng.choice(["light", "A0", "CH1", "Volt"]), rng.choice(["V", "mV", "lx"]), cells)
    )
    label, unit = rng.choice([""] * 6 + ["{}=", "{}:", "{}: ", "{} "]), rng.choice([""] * 4 + ["{}", " {}"])
    quote_all, end = rng.random() < 0.1 or decimal_mark == separator[0], rng.choice([""] * 8 + [separator.rstrip(" ")])

    def format_cell(name, column_unit, text):
        text = text.replace(".", decimal_mark) if name != "when" else text
        text = label.format(name) + text.replace("_", thousands) + unit.format(column_unit).rstrip()
        return f'"{text}"' if quote_all or ("," in separator and "," in text) else text

    lines = [separator.join(format_cell(name, u, texts[n]) for name, u, texts in columns) + end for n in range(count)]
    if rng.random() < 0.1:
        lines.insert(
            rng.randrange(1, count), rng.choice(["", "# pause", "ERROR", "12", "overflow"]) if len(columns) > 1 else ""
        )
    has_numeric_header = False
    if rng.random() < 0.5:
        names = [name for name, _, _ in columns]
        headers = [[names]] * 4 + [[names, [f"({u})" for _, u, _ in columns]]]
        header = rng.choice(headers + [[list(map(str, range(len(names))))]] * allow_numeric_header)
        has_numeric_header = header[0] != names
        lines[:0] = [separator.join(row) for row in header]
    if rng.random() < 0.1:
        lines = [
            f"12:01:{n // 27 % 60:02}.{n * 37 % 1000:03} -> {line}" if line else "" for n, line in enumerate(lines)
        ]
    before, after = (rng.choice(margins) if rng.random() < 0.3 else [] for margins in (PREAMBLES, FOOTERS))
    before, after = ([line.format(s=separator, d=decimal_mark) for line in margin] for margin in (before, after))
    newline = rng.choice(["\n", "\r\n", "\r\n", "\r", "\r\r\n"])
    text = newline.join(before + lines + after) + rng.choice([newline, newline, ""])
    # Without keywords, 3.262 could be 3262, and a header of 0 could be a reading.
    keywords = {
        "count": count if has_numeric_header or rng.random() < 0.8 else None,
        "decimal": decimal_mark if (thousands in (".", ",") and "." not in texts[1]) or rng.random() < 0.2 else None,
    }
    return text.encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"])), list(map(float, texts)), keywords


def classify_file_read(seed, directory):
    """Read the random file for `seed`, and return "read", "rejected" or "MISREAD"."""
    content, readings, keywords = generate_text_file(seed)
    (path := Path(directory) / "run.txt").write_bytes(content)
    try:
        return "read" if load_readings(path, **keywords).values.tolist() == readings else "MISREAD"
    except sp.InputError as error:
        assert "truncated, damaged" not in str(error), seed  # a parser bug is translated to this message
        return "rejected"


def classify_stream_read(seed):
    """Classify as `classify_file_read` does. A stream that loses or gains a line must report a rejected line."""
    content, readings, keywords = generate_text_file(seed, allow_numeric_header=False)
    try:
        values, rejected = parse_stream(content, 1 + seed % 200, decimal=keywords["decimal"])
    except sp.InputError:
        return "rejected"
    return "read" if values.tolist() == readings else "rejected" if rejected else "MISREAD"


def parse_stream(content, chunk_size, **keywords):
    """Feed `content` in chunks of `chunk_size` bytes, and return the values and the rejected lines."""
    reader = LineReader(**keywords)
    batches = [reader.feed_bytes(content[start : start + chunk_size]) for start in range(0, len(content), chunk_size)]
    batches.append(reader.feed_bytes(b"", final=True))
    values = [batch.values for batch in batches if len(batch.values)]
    return np.concatenate(values).squeeze(), [line for batch in batches for _, line in batch.rejected_lines]


if __name__ == "__main__":
    seed, outcomes = int(sys.argv[2]) if len(sys.argv) > 2 else 0, Counter()
    with tempfile.TemporaryDirectory() as directory:
        while time.process_time() < float(sys.argv[1]):
            for source, outcome in (
                ("file", classify_file_read(seed, directory)),
                ("stream", classify_stream_read(seed)),
            ):
                outcomes[source, outcome] += 1
                if outcome == "MISREAD":
                    print("misread:", source, seed, flush=True)
            seed += 1
    print(dict(outcomes))
