"""Beside pandas and NumPy."""

import itertools

import numpy as np
import pandas as pd
from support import Formats, random, values


class Tables(Formats):
    def test_csv_both_ways(self):
        array = values("f8", (30, 3)) * 10.0 ** random.integers(-30, 30, (30, 3))
        array[4, 1], array[5, 0], array[0, 2] = np.nan, -np.inf, np.nan
        frame = pd.DataFrame(array, columns=["a,b", 'c "d"', "größe"])
        for options in [{}, {"header": False}, {"sep": "\t"}, {"quoting": 1}, {"decimal": ","}, {"na_rep": "NA"},
                        {"sep": " ", "na_rep": "nan"},
                        {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "lineterminator": "\r\n"}]:
            with self.subTest(options):
                frame.to_csv("a.csv", index=False, **options)
                self.same(self.read("a.csv"), {"x": array})
        frame.to_csv("a.csv")
        self.same(self.read("a.csv"), {"x": np.column_stack([np.arange(30.0), array])})
        self.write({"x": array}, "b.csv")
        self.same({"x": pd.read_csv("b.csv", header=None, dtype=str).to_numpy("f8")}, {"x": array})

    def test_what_savetxt_writes(self):
        arrays = [(random.integers(100, 256, (5, 3)), "%d"), (random.integers(0, 256, (9, 3)), "%5d"),
                  (values("f8", (4, 3)), "%.18e"), (values("f8", (1, 3)), "%-12.4f")]
        notes = [{}, {"header": "a b c"}, {"header": "Some values\nof 2024", "footer": "the end"}]
        for (array, spelling), delimiter, note, name in itertools.product(arrays, " \t,", notes, ["a.csv", "a.csv.gz"]):
            with self.subTest(spelling=spelling, delimiter=delimiter, note=note):
                np.savetxt(name, array, spelling, delimiter, **note)
                self.same(self.read(name), {"x": np.loadtxt(name, delimiter=delimiter.strip(" ") or None, ndmin=2)})

    def test_gaps_keep_their_places(self):
        array = values("f8", (6, 4))
        array[[0, 3]], array[:, 1] = np.nan, np.nan
        for header in (["a", "b", "c", "d"], False):
            pd.DataFrame(array).to_csv("a.csv", index=False, header=header)
            self.same(self.read("a.csv"), {"x": array})

    def test_the_default_header_is_never_data(self):
        for array in (values("f8", (5, 3)), values("u1", (5, 3)), values("f8", (5, 1))):
            pd.DataFrame(array).to_csv("a.csv", index=False)
            self.refused("a.csv", "set the option header")
            pd.DataFrame(array).to_csv("a.csv")
            self.same(self.read("a.csv"), {"x": np.column_stack([np.arange(5.0), array])})

    def test_times(self):
        times = pd.to_datetime([-10**9, *random.integers(0, 2 * 10**9, 30)], unit="s")
        for spelling in ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.250+05:30", "%Y/%m/%d %H:%M", "%d.%m.%Y",
                         "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%m/%d/%y", "%d-%b-%Y", "%B %d, %Y", "%Y-%m",
                         "%a, %d %b %Y %H:%M:%S GMT"]:
            with self.subTest(spelling):
                texts = pd.Series(times.strftime(spelling), name="when")
                texts.to_csv("a.csv", index=False)
                pattern = spelling.replace(".250+05:30", ".%f%z")
                since_1970 = pd.to_datetime(texts, format=pattern, utc=True) - pd.Timestamp(0, tz="UTC")
                self.same(self.read("a.csv", "times"), {"x": since_1970.dt.total_seconds().to_numpy()})
