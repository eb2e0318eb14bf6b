"""Ebb reads what NumPy, safetensors, h5py, Pillow and pandas write, and they read what it writes.

    python tests/formats/check.py build/tests/convert_file
"""

import itertools
import os
import pickle
import subprocess
import sys
import tempfile
import unittest
import zipfile
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pandas as pd
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

CONVERT = Path(sys.argv.pop(1)).resolve()
OWN = ["?", "u1", "i4", "i8", "f2", "f4", "f8", "c8"]
WIDENED = {"i1": "i4", "i2": "i4", "u2": "i4", "u4": "i8", "u8": "i8"}
SHAPES = [(), (0,), (3, 0, 2), (5,), (2, 3, 4)]
random = np.random.default_rng(0)


def values(code, shape):
    if code[0] in "iu":
        return random.integers(np.iinfo(code).min, min(np.iinfo(code).max, 2**63 - 1), shape, code, endpoint=True)
    normal = random.standard_normal(shape) + (1j * random.standard_normal(shape) if code[0] == "c" else 0)
    return np.asarray(normal > 0 if code == "?" else normal * 100, code)


def every_array(codes):
    return {f"{code}-{len(shape)}-{int(np.prod(shape))}": np.asarray(values(code, shape))
            for code in codes for shape in SHAPES}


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

    def refused(self, path, cause):
        done = subprocess.run([CONVERT, path, "no.safetensors"], capture_output=True, text=True, check=False)
        self.assertEqual((done.returncode, done.stderr.count("\n")), (2, 1), done.stderr)
        self.assertIn(cause, done.stderr)

    def same(self, actual, expected):
        self.assertEqual(sorted(actual), sorted(expected))
        for name, array in expected.items():
            np.testing.assert_array_equal(actual[name], widened(array), name, strict=True)

    def test_npy_in_every_version_byte_order_and_layout(self):
        for version, order, layout in itertools.product([(1, 0), (2, 0), (3, 0)], "<>", "CF"):
            array = values("f4", (2, 3, 4)).astype(order + "f4", order=layout)
            with open("a.npy", "wb") as file:
                np.lib.format.write_array(file, array, version)
            self.same(self.read("a.npy"), {"x": array})
        for shape in SHAPES:
            array = values("f8", shape)
            self.write({"x": array}, "b.npy")
            self.same({"x": np.load("b.npy")}, {"x": array})

    def test_npz_of_every_type(self):
        arrays = every_array(OWN + list(WIDENED))
        arrays |= {"swapped/" + name: np.asarray(array, array.dtype.newbyteorder(), order="F")
                   for name, array in arrays.items()}
        for save in (np.savez, np.savez_compressed):
            save("a.npz", **arrays)
            self.same(self.read("a.npz"), arrays)
        np.savez("none.npz")
        self.same(self.read("none.npz"), {})
        own = every_array(OWN) | {"größe": values("f4", (700, 2000))}
        for option in ("stored", "compressed"):
            self.write(own, "b.npz", option)
            self.same(np.load("b.npz"), own)

    def test_complex128_goes_through_npy_and_hdf5(self):
        array = values("c16", (2, 3))
        np.save("a.npy", array.astype(">c16", order="F"))
        self.convert("a.npy", "b.h5")
        with h5py.File("b.h5") as file:
            self.same({"x": file["x"][()]}, {"x": array})
        self.convert("b.h5", "c.npy")
        self.same({"x": np.load("c.npy")}, {"x": array})

    def test_npz_with_a_zip64_directory(self):
        arrays = {"a": values("i4", (50,)), "b": values("f8", (9, 9))}
        for save in (np.savez, np.savez_compressed):
            with mock.patch.multiple(zipfile, ZIP64_LIMIT=10, ZIP_FILECOUNT_LIMIT=1):
                save("a.npz", **arrays)
            self.assertIn(b"PK\x06\x06", Path("a.npz").read_bytes())
            self.same(self.read("a.npz"), arrays)

    def test_what_has_no_dtype_is_refused_by_name(self):
        for array, cause in [(np.array([{}], object), "object array"), (np.zeros(2, "i4,f4"), "structured"),
                             (np.array(["a"]), "'<U1'"), (np.zeros(2, "M8[s]"), "'<M8[s]'"),
                             (np.array([2**63], "u8"), "9223372036854775808 does not fit")]:
            np.savez("a.npz", fine=np.zeros(1), odd=array)
            self.refused("a.npz", 'array "odd"')
            self.refused("a.npz", cause)

    def test_safetensors_keep_their_metadata(self):
        arrays, metadata = every_array(OWN + list(WIDENED)), {"format": "pt", "größe": 'a "b"\n'}
        save_file(arrays, "a.safetensors", metadata)
        self.same(self.read("a.safetensors"), arrays)
        self.assertEqual(safe_open("read.safetensors", "np").metadata(), metadata)
        Path("b.safetensors").write_bytes(pickle.dumps({"weight": [1.0]}, 2))
        self.refused("b.safetensors", "st.save_file(")

    def test_hdf5(self):
        arrays = every_array(OWN + list(WIDENED)) | {"group/big": values("f8", (3, 4)).astype(">f8")}
        with h5py.File("a.h5", "w") as file:
            for name, array in arrays.items():
                file.create_dataset(name, data=array, compression="gzip" if array.size > 1 else None)
            file["elsewhere"] = h5py.ExternalLink("other.h5", "x")
        self.same(self.read("a.h5"), arrays)
        own = every_array(OWN) | {"a/b/größe": values("f4", (3,))}
        self.write(own, "b.h5")
        with h5py.File("b.h5") as file:
            self.same({name: np.asarray(file[name][()]) for name in own}, own)

    def test_bad_hdf5_is_refused(self):
        for options, cause in [({"data": ["a"]}, "load_hdf5_dataset"),
                               ({"shape": (2**40,), "dtype": "f4"}, "max_bytes"),
                               ({"shape": (4,), "dtype": "u1", "external": "other.bin"}, "other files")]:
            with h5py.File("a.h5", "w") as file:
                file.create_dataset("x", **options)
            self.refused("a.h5", cause)
        Path("b.h5").write_bytes(Path("a.h5").read_bytes()[:-9])
        self.refused("b.h5", "truncated")

    def test_pictures_as_pillow_saves_them(self):
        rgba = Image.fromarray(values("u1", (11, 13, 4)))
        clear = rgba.convert("RGB").quantize(9)
        clear.info["transparency"] = 3
        cases = [(rgba.convert(mode), "png", mode) for mode in ("L", "LA", "RGB", "RGBA")]
        cases += [(rgba.convert("1"), "png", "L"), (rgba.convert("RGB").quantize(9), "png", "RGB"),
                  (clear, "png", "RGBA"),
                  (clear, "gif", "RGBA"), (rgba.convert("L"), "pgm", "L"), (rgba, "tga", "RGBA")]
        cases += [(rgba.convert("RGB"), kind, "RGB") for kind in ("bmp", "ppm")]
        for picture, kind, mode in cases:
            with self.subTest(kind=kind, mode=picture.mode):
                picture.save("a." + kind)
                with Image.open("a." + kind) as saved:
                    expected = np.atleast_3d(saved.convert(mode)).transpose(2, 0, 1)
                actual = self.read("a." + kind)["x"]
                seen = expected[-1:] > 0 if kind == "gif" else True  # GIF gives no colour to what is clear
                self.same({"x": actual * seen}, {"x": expected * seen})
        deep = values("u2", (11, 13))
        Image.fromarray(deep).save("deep.png")
        np.testing.assert_allclose(self.read("deep.png", "f32")["x"][0], deep / 65535, rtol=1e-7)
        self.same(self.read("deep.png"), {"x": (deep >> 8).astype("u1")[None]})

    def test_jpeg_within_the_decoders_rounding(self):
        smooth = Image.fromarray(values("u1", (2, 2, 3))).resize((90, 70), Image.Resampling.BICUBIC)
        for mode, options in [("RGB", {}), ("RGB", {"progressive": True}), ("L", {}), ("CMYK", {})]:
            smooth.convert(mode).save("a.jpg", **options)
            expected = np.atleast_3d(Image.open("a.jpg").convert("L" if mode == "L" else "RGB")).transpose(2, 0, 1)
            np.testing.assert_allclose(self.read("a.jpg")["x"].astype(int), expected, atol=3)
        self.write({"x": np.asarray(smooth).transpose(2, 0, 1).copy()}, "b.jpg")
        self.assertLess(np.abs(np.asarray(Image.open("b.jpg"), int) - smooth).mean(), 2)

    def test_pillow_reads_pictures(self):
        for kind, channels in [*itertools.product(["png", "tga"], [1, 2, 3, 4]), ("bmp", 3)]:
            planes = values("u1", (channels, 5, 7))
            self.write({"x": planes}, "a." + kind)
            self.same({"x": np.atleast_3d(Image.open("a." + kind)).transpose(2, 0, 1)}, {"x": planes})

    def test_csv_both_ways(self):
        array = values("f8", (30, 3)) * 10.0 ** random.integers(-30, 30, (30, 3))
        array[4, 1], array[5, 0], array[0, 2] = np.nan, -np.inf, np.nan
        frame = pd.DataFrame(array, columns=["a,b", 'c "d"', "größe"])
        for options in [{}, {"header": False}, {"sep": "\t"}, {"quoting": 1}, {"decimal": ","}, {"na_rep": "NA"},
                        {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "lineterminator": "\r\n"}]:
            with self.subTest(options):
                frame.to_csv("a.csv", index=False, **options)
                self.same(self.read("a.csv"), {"x": array})
        frame.to_csv("a.csv")
        self.same(self.read("a.csv"), {"x": np.column_stack([np.arange(30.0), array])})
        self.write({"x": array}, "b.csv")
        self.same({"x": pd.read_csv("b.csv", header=None, dtype=str).to_numpy("f8")}, {"x": array})


if __name__ == "__main__":
    unittest.main()
