"""Beside Pillow, and tifffile for the TIFFs that Pillow cannot write."""

import io
import itertools
import struct
import zlib
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageOps, PngImagePlugin
from support import Formats, random, values

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def planes(picture):
    return np.atleast_3d(picture).transpose(2, 0, 1)


def smooth():
    return Image.fromarray(values("u1", (2, 2, 3))).resize((90, 70), Image.Resampling.BICUBIC)


def bmp(width, height, bits, compression, pixels):
    palette = values("u1", (1 << bits, 4)).tobytes()
    info = struct.pack("<IiiHHIIiiII", 40, width, height, 1, bits, compression, len(pixels), 0, 0, 0, 0)
    start = 54 + len(palette)
    return b"BM" + struct.pack("<III", start + len(pixels), 0, start) + info + palette + pixels


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


class Pictures(Formats):
    def as_pillow(self, path, mode, *option):
        with Image.open(path) as saved:
            self.same(self.read(path, *option), {"x": planes(ImageOps.exif_transpose(saved).convert(mode))})

    def test_every_format_as_pillow_saves_it(self):
        rgba = Image.fromarray(values("u1", (11, 13, 4)))
        few = rgba.convert("RGB").quantize(9)
        clear = few.copy()
        clear.info["transparency"] = 3
        cases = [(rgba.convert(mode), kind, mode) for mode in MODES.values() for kind in ("png", "tga", "tiff")]
        cases += [(rgba.convert("1"), kind, "L") for kind in ("png", "bmp", "pbm", "tiff")]
        cases += [(few, kind, "RGB") for kind in ("png", "bmp", "tga", "tiff")]
        cases += [(clear, "png", "RGBA"), (clear, "gif", "RGBA"), (rgba, "webp", "RGBA")]
        cases += [(rgba.convert("L"), kind, "L") for kind in ("pgm", "bmp")]
        cases += [(rgba.convert("RGB"), kind, "RGB") for kind in ("bmp", "ppm", "webp")]
        cases += [(rgba.convert("RGB").convert("CMYK"), "tiff", "RGB"), (smooth().quantize(50), "gif", "RGBA")]
        for picture, kind, mode in cases:
            with self.subTest(kind=kind, mode=picture.mode):
                picture.save("a." + kind)
                self.as_pillow("a." + kind, mode)

    def test_channels_convert_as_in_pillow(self):
        rgba = Image.fromarray(values("u1", (11, 13, 4)))
        for own, (channels, mode) in itertools.product(MODES.values(), MODES.items()):
            rgba.convert(own).save("a.png")
            self.as_pillow("a.png", mode, f"channels={channels}")

    def test_a_gifs_transparent_colour_stays(self):
        picture = Image.new("P", (3, 2))
        picture.putpalette([255, 255, 255, 9, 9, 9])
        picture.save("a.gif", transparency=0, optimize=False)
        self.same(self.read("a.gif", "channels=3"), {"x": np.full((3, 2, 3), 255, "u1")})

    def test_an_animation_gives_its_first_frame(self):
        for kind, mode in [("gif", "RGBA"), ("webp", "RGB"), ("tiff", "RGB"), ("png", "RGB")]:
            smooth().save("a." + kind, save_all=True, append_images=[smooth()])
            self.as_pillow("a." + kind, mode, f"channels={len(mode)}")

    def test_all_orientations_in_every_format_that_has_them(self):
        for kind, orientation in itertools.product(["jpg", "png", "webp", "tiff", "bilevel.tiff"], range(1, 9)):
            with self.subTest(kind=kind, orientation=orientation):
                exif = Image.Exif()
                exif[274] = orientation
                picture = smooth().convert("1") if kind == "bilevel.tiff" else smooth()
                picture.save("a." + kind, exif=exif)
                stored = self.read("a." + kind, "stored")["x"]
                self.assertEqual(stored.shape[1:], (70, 90))
                as_stored = Image.fromarray(stored.transpose(1, 2, 0).squeeze())
                as_stored.getexif()[274] = orientation
                self.same(self.read("a." + kind), {"x": planes(ImageOps.exif_transpose(as_stored))})
                if "tiff" in kind:
                    self.same({"x": stored}, {"x": planes(picture.convert("L" if picture.mode == "1" else "RGB"))})
                else:
                    self.as_pillow("a." + kind, "RGB")

    def test_an_orientation_as_imagemagick_stores_it_in_png(self):
        exif, texts = Image.Exif(), PngImagePlugin.PngInfo()
        exif[274] = 6
        digits = exif.tobytes().hex()
        texts.add_text("Raw profile type exif", f"\nexif\n{len(digits) // 2:8}\n{digits[:36]}\n{digits[36:]}\n", True)
        smooth().save("a.png", pnginfo=texts)
        self.assertEqual(self.read("a.png")["x"].shape, (3, 90, 70))
        self.as_pillow("a.png", "RGB")

    def test_jpeg(self):
        for mode, options in [("RGB", {}), ("RGB", {"progressive": True}), ("RGB", {"subsampling": 0}), ("L", {}),
                              ("CMYK", {})]:
            smooth().convert(mode).save("a.jpg", **options)
            self.as_pillow("a.jpg", "L" if mode == "L" else "RGB")
            whole, expected = Path("a.jpg").read_bytes(), self.read("a.jpg")
            for changed in (whole[:-2], whole[:-2] + bytes(40) + whole[-2:], whole + b"a trailer"):
                Path("b.jpg").write_bytes(changed)
                self.same(self.read("b.jpg"), expected)
        picture = smooth()
        self.write({"x": planes(picture).copy()}, "b.jpg")
        self.assertLess(np.abs(np.asarray(Image.open("b.jpg"), int) - picture).mean(), 2)

    def test_a_jpeg_that_ends_between_two_scans_is_truncated(self):
        smooth().save("a.jpg", progressive=True)
        whole = Path("a.jpg").read_bytes()
        Path("a.jpg").write_bytes(whole[:whole.rindex(b"\xff\xc4")])
        self.refused("a.jpg", "truncated")

    def test_every_format_notices_a_cut(self):
        noise = Image.fromarray(values("u1", (40, 50, 3)))
        cases = [(kind, noise, {}) for kind in ("jpeg", "png", "webp", "tiff", "gif", "bmp", "tga", "ppm")]
        cases += [("jpeg", noise, {"progressive": True}), ("tga", noise, {"rle": True}), ("bmp", noise.quantize(), {})]
        for (kind, picture, options), share in itertools.product(cases, (0.3, 0.6, 0.95)):
            with self.subTest(kind=kind, share=share):
                picture.save(whole := io.BytesIO(), kind, **options)
                Path("a").write_bytes(whole.getvalue()[:int(share * whole.tell())])
                self.refused("a", "truncated")

    def test_bmp_in_runs_and_with_few_bits(self):
        runs8 = bytes([3, 7, 0, 3, 1, 2, 3, 0, 0, 0, 6, 200, 0, 0, 0, 4, 9, 8, 7, 6, 2, 5, 0, 1])
        runs4 = bytes([6, 0x12, 0, 0, 0, 4, 0x34, 0x56, 2, 0xF0, 0, 0, 3, 0x77, 3, 0xAB, 0, 1])
        for data in (bmp(6, 3, 8, 1, runs8), bmp(6, 3, 4, 2, runs4), bmp(5, 3, 4, 0, random.bytes(12)),
                     bmp(5, -3, 8, 0, random.bytes(24)), bmp(9, 2, 1, 0, random.bytes(8))):
            Path("a.bmp").write_bytes(data)
            self.as_pillow("a.bmp", "RGB")

    def test_netpbm_as_text_and_with_any_maximum(self):
        for data, mode in [(b"P2 3 1 15 0 5 15", "L"), (b"P5 3 1 15\n\0\5\x0f", "L"), (b"P1\n# a\n3 2\n010 1 1 0", "L"),
                           (b"P3\n# a\n1 2\n# b\n100\n1 2 3\n51 99 100\n", "RGB"),
                           (b"P6 1 1 1000\n" + struct.pack(">3H", 1, 555, 1000), "RGB")]:
            Path("a.pnm").write_bytes(data)
            self.as_pillow("a.pnm", mode)
        Path("a.pnm").write_bytes(b"P2 1 1 15 16")
        self.refused("a.pnm", "above its maximum")

    def test_sixteen_bits(self):
        deep = values("u2", (11, 13))
        for kind in ("png", "pgm", "tiff"):
            Image.fromarray(deep).save("deep." + kind)
            np.testing.assert_allclose(self.read("deep." + kind, "f32")["x"][0], deep / 65535, rtol=1e-7)
            self.same(self.read("deep." + kind), {"x": (deep >> 8).astype("u1")[None]})

    def test_tiff_in_every_layout(self):
        for compression in ("tiff_lzw", "tiff_adobe_deflate", "packbits"):
            smooth().save("a.tiff", compression=compression)
            self.as_pillow("a.tiff", "RGB")
        smooth().convert("YCbCr").save("a.tiff", compression="jpeg")
        np.testing.assert_allclose(self.read("a.tiff")["x"], planes(Image.open("a.tiff").convert("RGB")), atol=1)
        for code, layout, order in itertools.product(["u1", "u2"], [{"rowsperstrip": 7}, {"tile": (16, 32)}], "<>"):
            levels = values(code, (3, 40, 50))
            for data, config in [(levels, "separate"), (levels.transpose(1, 2, 0), "contig")]:
                tifffile.imwrite("a.tiff", data, photometric="rgb", planarconfig=config, byteorder=order, **layout)
                np.testing.assert_allclose(self.read("a.tiff", "f32")["x"], levels / np.iinfo(code).max, rtol=1e-7)
        tifffile.imwrite("a.tiff", values("f4", (4, 4)))
        self.refused("a.tiff", "floating-point")
        tifffile.imwrite("a.tiff", values("u1", (4, 4, 7)), photometric="minisblack", planarconfig="contig")
        self.refused("a.tiff", "7 bands")

    def test_png_data_past_the_declared_size(self):
        def write(size):
            header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
            data = png_chunk(b"IDAT", zlib.compress(b"\0\7" + bytes(size)))
            Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + data + png_chunk(b"IEND", b""))

        write(10)
        self.as_pillow("a.png", "L")
        write(50_000_000)
        self.refused("a.png", "data past its declared size")

    def test_pillow_reads_pictures(self):
        for kind, channels in [*itertools.product(["png", "tga"], [1, 2, 3, 4]), ("bmp", 3)]:
            levels = values("u1", (channels, 5, 7))
            self.write({"x": levels}, "a." + kind)
            self.same({"x": planes(Image.open("a." + kind))}, {"x": levels})
