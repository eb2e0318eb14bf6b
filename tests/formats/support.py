"""Ebb reads what other libraries write, and they read what it writes.

    EBB_PROGRAMS=$PWD/build/tests python -m unittest discover -s tests/formats
"""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

PROGRAMS = Path(os.environ["EBB_PROGRAMS"])
CONVERT = PROGRAMS / "convert_file"
WIDENED = {"i2": "i4", "u2": "i4", "u4": "i8", "u8": "i8"}
random = np.random.default_rng(0)


def values(code, shape):
    if code[0] in "iu":
        return random.integers(np.iinfo(code).min, min(np.iinfo(code).max, 2**63 - 1), shape, code, endpoint=True)
    normal = random.standard_normal(shape) + (1j * random.standard_normal(shape) if code[0] == "c" else 0)
    return np.asarray(normal > 0 if code == "?" else normal * 100, code)


def widened(array):
    code = array.dtype.str[1:]
    return array.astype(WIDENED.get(code, code))


class Formats(unittest.TestCase):
    def setUp(self):
        os.chdir(self.enterContext(tempfile.TemporaryDirectory()))
        self.addCleanup(os.chdir, "/")

    def convert(self, *arguments):
        done = subprocess.run([CONVERT, *arguments], capture_output=True, text=True, check=False)
        self.assertEqual((done.returncode, done.stderr), (0, ""))

    def read(self, path, *option):
        self.convert(path, "read.safetensors", *option)
        return load_file("read.safetensors")

    def write(self, arrays, path, *option):
        save_file(arrays, "given.safetensors")
        self.convert("given.safetensors", path, *option)

    def refused(self, path, cause, *option):
        done = subprocess.run([CONVERT, path, "no.safetensors", *option], capture_output=True, text=True, check=False)
        self.assertEqual((done.returncode, done.stderr.count("\n")), (2, 1), done.stderr)
        self.assertIn(cause, done.stderr)

    def same(self, actual, expected):
        self.assertEqual(sorted(actual), sorted(expected))
        for name, array in expected.items():
            np.testing.assert_array_equal(actual[name], widened(array), name, strict=True)
