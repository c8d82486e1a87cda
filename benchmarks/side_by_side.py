"""Timing several engines in one run, so that all of them meet the same machine."""

import math
import os
import statistics
import time
from pathlib import Path

NETWORKS = Path(__file__).resolve().parents[2] / "shared" / "data" / "networks"

_TURN_SECONDS = 0.03


def take_turns(contenders, seconds):
    """For each call in a dict, its best wall time in each of its short turns."""
    turns = {name: [] for name in contenders}
    for call in contenders.values():
        call()
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < 2 or time.perf_counter() < deadline:
        rounds += 1
        for name, call in contenders.items():
            times, turn_ends = [], time.perf_counter() + _TURN_SECONDS
            while (start := time.perf_counter()) < turn_ends or not times:
                call()
                times.append(time.perf_counter() - start)
            turns[name].append(min(times))
    return turns


def best_times(contenders, seconds=1.0):
    """The best wall time of each call in a dict. They take short turns, for about `seconds`."""
    return {name: min(times) for name, times in take_turns(contenders, seconds).items()}


def time_ratio(turns, others):
    """The median ratio within a round, which holds steady while a shared host's speed drifts."""
    return statistics.median(ours / theirs for ours, theirs in zip(turns, others, strict=True))


def arm_model(graph_bytes, inputs):
    """A call of Arm's reference model on one thread. Each call includes reading the graph."""
    os.environ["OMP_NUM_THREADS"] = "1"
    from tosa_tools import tosa_reference_model

    return lambda: tosa_reference_model.run(graph_bytes, list(inputs.values()))[0]


def resident_bytes(field):
    lines = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(lines[field].split()[0]) * 1024


def geometric_mean(numbers):
    return math.prod(numbers) ** (1 / len(numbers))


def print_row(*cells):
    """A row of a Markdown table. Numbers get three significant digits, and None a blank."""
    texts = (f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else cell for cell in cells)
    print("| " + " | ".join("" if text is None else str(text) for text in texts) + " |", flush=True)


def print_header(*titles):
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))
