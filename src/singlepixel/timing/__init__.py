"""From a raw detector trace to readings: triggers, clock recovery, window fitting and segmentation.

The terms used in this package:

trace
    A recording with many samples for each frame.
tick, slot
    One instant of the pattern clock, in samples, and the period that starts there.
window, level
    The part of a slot in which the light is steady, and the value that is estimated from its samples.
blank
    The part of a slot in which the display is dark.
block
    Consecutive samples that are averaged into one (decimation).
run
    The slots of one pass through the patterns, one for each frame.
pause
    Idle slots inside a run, while a DMD receives its next upload.
background
    Whatever the trace holds outside the runs.
"""
