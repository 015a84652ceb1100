"""Whole commands on usual inputs and on ten times larger ones: python benchmarks/commands.py"""

import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import replace

import numpy as np

import stoplab
from stoplab.cli.output import table
from stoplab.experiments.study import recorded_trace


def seconds(*arguments):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "stoplab", *arguments], check=True, capture_output=True)
    return f"{time.perf_counter() - began:.1f}"


def on_models():
    usual, verbs = stoplab.load_model("three-channels"), ("solve", "learn", "simulate", "compare")
    models = {
        "three-channels": usual,
        "with 30 stops": replace(usual, stops=30, rewards=replace(usual.rewards, intrusion=-100)),
        "with p = 0.001": replace(usual, intrusion_probability=0.001),
    }
    rows = []
    for name, model in models.items():
        stoplab.save_model(model, "model.yaml")
        rows.append([name, *(seconds(verb, "model.yaml") for verb in verbs)])
    return table(["model", *verbs], rows)


def on_traces():
    trace, rows = recorded_trace("expert"), []
    runs = [
        ["identify", "trace.csv", "--stops", "3", "--out", "model.yaml", "--report", "model.html", "--overwrite"],
        ["solve", "model.yaml", "--out", "policy.yaml", "--overwrite"],
        ["replay", "trace.csv", "--policy", "policy.yaml"],
        ["compare", "trace.csv"],
        ["randomize", "trace.csv", "--stops", "3", "--out", "policy.yaml", "--overwrite"],
    ]
    for copies in (1, 10):
        copy, row = np.divmod(np.arange(copies * len(trace)), len(trace))
        repeated = replace(trace[row], episode=trace.episode[row] + copy * len(trace), time=None)
        stoplab.write_trace(repeated, "trace.csv")
        rows.append([len(repeated), *(seconds(*run) for run in runs)])
    return table(["steps", *(run[0] for run in runs)], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        print(on_models(), on_traces(), sep="\n\n")
