"""Known readings, and texts that contain them."""

import numpy as np

VALUES = np.round(np.random.default_rng(0).normal(0, 900, 40), 4)


def format_lines(template, has_decimal_comma=False):
    text = "\n".join(template.format(n=n, t=f"{n / 1000:.3f}", v=float(v)) for n, v in enumerate(VALUES))
    return text.replace(".", ",") if has_decimal_comma else text


TEXTS = {
    "one per line": format_lines("{v}"),
    "one row": ",".join(map(str, VALUES)),
    "title, header and empty rows": "Run 7 of 2027\n\nindex,signal\n,\n"
    + format_lines("{n},{v}\n")
    + "\n\nEnd of data\n",
    "semicolons and decimal commas": "Zeit;Spannung\n" + format_lines("{t};{v}", has_decimal_comma=True),
    "decimal commas alone": format_lines("{v}", has_decimal_comma=True),
    "tabs and decimal commas": format_lines("{t}\t{v}", has_decimal_comma=True),
    "blanks and decimal commas": format_lines("{t}  {v}", has_decimal_comma=True),
    "quoted decimal commas": format_lines('"{t}"|"{v}"', has_decimal_comma=True).replace("|", ","),
    "thousands": "i,v\n" + format_lines('{n},"{v:,}"'),
    "trailing separators": format_lines("{v},"),
    "time stamps": "when,lux\n" + format_lines("2027-01-02 10:00:{n:02},{v}"),
    "oscilloscope": "Model,MSO\nRecord Length,40\nSample Interval,1e-3\n\nTIME,CH1\ns,V\n" + format_lines("{t},{v:e}"),
    "oscilloscope, settings beside the data": format_lines(",,,{t},{v},").replace(",,,", "Record Length,40,,", 1),
    "LabVIEW": "LabVIEW Measurement\t\nChannels\t1\nSamples\t40\nX0\t0.0\nDelta_X\t0.001\n***End_of_Header***\n"
    "X_Value\tVoltage\tComment\n" + format_lines("\t{v}"),
    "comments": "# gain 10\n% 40 samples\n" + format_lines("{v}"),
    "numpy scalars": format_lines("np.float64({v})"),
    "printed list": str(list(VALUES)),
    "printed array": np.array2string(VALUES, suppress_small=True),
    "array repr": f"array({np.array2string(VALUES, separator=', ', suppress_small=True)})",
    "labels and units": format_lines("reading {n} = {v} V"),
    "a unit without a space": "millis,volts\n" + format_lines("{n}000,{v}V"),
    "a label with an equals sign": format_lines("pattern {n} value={v}"),
    "a serial monitor's time, and the index last": format_lines("12:01:33.{n:03} -> {v},{n}"),
    "a serial plotter": format_lines("A0:{v}"),
    "an index that starts again": "\n".join(f"{n % 30},{v}" for n, v in enumerate(VALUES)),
    "pandas with its index": ",0\n" + format_lines("{n},{v}"),
    "a row of times": format_lines("{t}").replace("\n", ",") + "\n" + format_lines("{v}").replace("\n", ","),
    "a time before the record": "x-axis,1\nsecond,Volt\n-1.0E-03,\n" + format_lines("{t},{v}"),
    "LabVIEW segments": "".join(
        f"Channels\t1\t\nTime\t12:01:0{n}.12\t\nX0\t{n}.0E+0\t\n***End_of_Header***\nX_Value\tVoltage\tComment\n"
        + "".join(f"\t{v}\n" for v in half)
        for n, half in enumerate(np.split(VALUES, 2))
    ),
    "a clock on a line of its own": format_lines("{n}000\n{v}"),
    "a label that ends in a digit": format_lines("CH1 {v} | {n}"),
    "a total": "name,light\n" + format_lines("ok,{v}") + "\nTotal,12345",
    "Fortran": format_lines("{v:.7E}").replace("E", "D"),
    "typographic minus": format_lines("{v}").replace("-", "\u2212"),
}


def format_csv(*rows):
    return "\n".join(",".join(map(str, row)) for row in rows)
