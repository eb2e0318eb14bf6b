"""Runs ONNX models in Ebb.

    EBB_PROGRAMS=$PWD/build/tests python -m unittest discover -s tests/onnx
"""

import os
import subprocess
import tempfile
from pathlib import Path

import ml_dtypes  # noqa: F401, which lets safetensors read bf16
import numpy as np
from safetensors.numpy import load_file, save_file

PROGRAM = Path(os.environ["EBB_PROGRAMS"]).resolve() / "run_onnx_models"


class RefusedError(Exception):
    pass


class Ebb:
    """One process for any number of models."""

    def __init__(self, *options):
        self.options = options

    def __enter__(self):
        self.temporary = tempfile.TemporaryDirectory()
        self.folder = Path(self.temporary.name)
        self.process = subprocess.Popen([PROGRAM, *self.options], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        text=True)
        return self

    def __exit__(self, *_):
        self.process.communicate()
        self.temporary.cleanup()
        assert self.process.returncode == 0, f"it ended with status {self.process.returncode}"

    def named(self, model, inputs, **further):
        """`model` is a ModelProto, its bytes, or its path."""
        path = model if isinstance(model, Path) else self.folder / "model.onnx"
        if path is not model:
            path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        save_file({f"in.{i}": np.array(x, order="C") for i, x in enumerate(inputs)} | further, self.folder / "inputs")
        print(path, self.folder / "inputs", self.folder / "outputs", file=self.process.stdin, flush=True)
        outcome = self.process.stdout.readline().strip()
        assert outcome, "it crashed"
        if outcome != "ok":
            raise RefusedError(outcome)
        return load_file(self.folder / "outputs")

    def __call__(self, model, *inputs):
        results = self.named(model, inputs)
        return [results[f"out.{i}"] for i in range(len(results))]
