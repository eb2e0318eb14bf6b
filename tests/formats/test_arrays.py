"""Beside NumPy, safetensors and h5py."""

import itertools
import json
import pickle
import zipfile
from pathlib import Path
from unittest import mock

import h5py
import ml_dtypes
import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file
from support import WIDENED, Formats, values

OWN = ["?", "u1", "i1", "i4", "i8", "f2", "f4", "f8", "c8"]
SHAPES = [(), (0,), (3, 0, 2), (5,), (2, 3, 4)]


def every_array(codes):
    return {f"{code}-{len(shape)}-{int(np.prod(shape))}": np.asarray(values(code, shape))
            for code in codes for shape in SHAPES}


class Arrays(Formats):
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
            self.same(self.read("a.npz", "only=fine"), {"fine": np.zeros(1)})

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
        self.same(self.read("a.h5"), arrays)
        own = every_array(OWN) | {"a/b/größe": values("f4", (3,))}
        self.write(own, "b.h5")
        with h5py.File("b.h5") as file:
            self.same({name: np.asarray(file[name][()]) for name in own}, own)

    def test_bad_hdf5_is_refused(self):
        for options, cause in [({"data": ["a"]}, "option names"),
                               ({"shape": (2**40,), "dtype": "f4"}, "max_bytes"),
                               ({"shape": (4,), "dtype": "u1", "external": "other.bin"}, "other files")]:
            with h5py.File("a.h5", "w") as file:
                file.create_dataset("x", **options)
            self.refused("a.h5", cause)
        Path("b.h5").write_bytes(Path("a.h5").read_bytes()[:-9])
        self.refused("b.h5", "truncated")

    def test_hdf5_links(self):
        x = values("f4", (3,))
        with h5py.File("a.h5", "w") as file:
            file["group/x"] = x
            file["soft"] = h5py.SoftLink("/group/x")
            file["soft group"] = h5py.SoftLink("/group")
            file["hard group"] = file["group"]
            file["group/loop"] = h5py.SoftLink("/")
        self.same(self.read("a.h5"), dict.fromkeys(["group/x", "soft", "soft group/x", "hard group/x"], x))
        with h5py.File("other.h5", "w") as file:
            file["x"] = x
        for link in (h5py.ExternalLink("other.h5", "x"), h5py.SoftLink("/absent")):
            with h5py.File("b.h5", "w") as file:
                file["x"], file["odd"] = x, link
            self.refused("b.h5", 'dataset "odd": this link leads to another file or to no dataset')
            self.same(self.read("b.h5", "only=x"), {"x": x})

    def test_every_float_of_eight_bits(self):
        for name, dtype in [("E4M3", "e4m3fn"), ("E4M3FNUZ", "e4m3fnuz"), ("E5M2", "e5m2"), ("E5M2FNUZ", "e5m2fnuz"),
                            ("E8M0", "e8m0fnu")]:
            header = json.dumps({"x": {"dtype": "F8_" + name, "shape": [256], "data_offsets": [0, 256]}}).encode()
            Path("a.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + bytes(range(256)))
            expected = np.arange(256, dtype="u1").view(getattr(ml_dtypes, "float8_" + dtype))
            self.same({"x": self.read("a.safetensors")["x"].astype("f4")}, {"x": expected.astype("f4")})
