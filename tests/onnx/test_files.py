"""What ONNX's tests of single operators leave out: functions, control flow, external weights and bad files."""

import os
import subprocess
import unittest
from pathlib import Path

import numpy as np
import onnx
from onnx.parser import parse_model
from onnx.reference import ReferenceEvaluator
from support import PROGRAM, Ebb, RefusedError

random = np.random.default_rng(0)


def model_of(text, opset=18, **weights):
    model = parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>\n{text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    return model


def function(text):
    return f'<domain: "own", opset_import: ["": 18, "own": 1]>\n{text}\n'


def reals(*shape):
    return random.standard_normal(shape).astype("f4")


class Files(unittest.TestCase):
    def setUp(self):
        self.ebb = self.enterContext(Ebb())

    def same(self, model, *inputs):
        names = [value.name for value in model.graph.input]
        expected = ReferenceEvaluator(model).run(None, dict(zip(names, inputs)))
        for got, wanted in zip(self.ebb(model, *inputs), expected, strict=True):
            np.testing.assert_allclose(got, wanted, 1e-4, 1e-5, strict=True)

    def refused(self, model, cause, *inputs):
        with self.assertRaises(RefusedError) as caught:
            self.ebb(model, *inputs)
        self.assertIn(cause, str(caught.exception))

    def test_equal_weights_that_are_stored_once_train_apart(self):
        model = model_of("""g (float[2, 3] x) => (float[2, 3] y) {
                              second = Identity(one)
                              z = BatchNormalization(x, one, zero, zero, one)
                              y = Mul(z, second) }""", one=np.ones(3, "f4"), zero=np.zeros(3, "f4"))
        for producer, more in [("pytorch", {"grad.second"}), ("other", set())]:
            model.producer_name = producer
            results = self.ebb.named(model, [reals(2, 3)], upstream=reals(2, 3))
            self.assertEqual(set(results), {"out.0", "grad.in.0", "grad.one", "grad.zero"} | more)

    def test_a_node_without_an_operator_is_refused(self):
        model = model_of("g (float[2] x) => (float[2] y) { y = Relu(x) }")
        model.graph.node[0].op_type = ""
        with self.assertRaisesRegex(RefusedError, "has no operator"):
            self.ebb(model, reals(2))

    def test_functions_pass_attributes_on(self):
        model = model_of("g (float[N] x) => (float[N] y) { h = own.twice<slope = 0.5>(x)  y = own.twice(h) }"
                         + function("twice <slope: float = 0.25> (a) => (b) {"
                                    " c = own.once<by: float = @slope>(a)  b = own.once<by: float = @slope>(c) }")
                         + function("once <by> (a) => (b) { b = LeakyRelu<alpha: float = @by>(a) }"))
        np.testing.assert_array_equal(self.ebb(model, np.array([-64, 3], "f4"))[0], [-1, 3])

    def test_gradients_pass_through_a_loop_with_a_branch(self):
        model = model_of("""g (float[2] x, int64 n) => (float[2] y, float[N] steps) {
            y, steps = Loop<body = b (int64 i, bool go, float[2] h) => (bool on, float[2] next, float seen) {
                on = Identity(go)
                one = Constant<value_int = 1>()
                is_first = Less(i, one)
                next = If<then_branch = t () => (float[2] a) { a = Add(h, w) },
                          else_branch = e () => (float[2] m) { m = Mul(h, w) }>(is_first)
                seen = ReduceSum<keepdims = 0>(next)
            }>(n, , x) }""", w=np.array([2, 3], "f4"))
        results = self.ebb.named(model, [np.ones(2, "f4"), np.array(3)], upstream=np.ones(2, "f4"))
        np.testing.assert_array_equal(results["out.0"], [12, 36])
        np.testing.assert_array_equal(results["out.1"], [7, 18, 48])
        np.testing.assert_array_equal(results["grad.w"], [16, 33])

    def test_sequences(self):
        self.same(model_of("""g (float[4, 3] x) => (float[N, 3] y, int64 n) {
            s = SplitToSequence(x)
            i = Constant<value_int = -2>()
            a = SequenceAt(s, i)
            t = SequenceInsert(s, a)
            u = SequenceErase(t, i)
            n = SequenceLength(u)
            y = ConcatFromSequence<axis = 0>(u) }"""), reals(4, 3))

    def test_a_pattern_that_does_not_suit_runs_as_written(self):
        norm = """g (float[A, B, C] x) => (float[A, B, C] y) {{
            m = ReduceMean<axes = [{0}]>(x)  d = Sub(x, m)  s = Mul(d, d)  v = ReduceMean<axes = [{1}]>(s)
            e = Constant<value_float = 0.1>()  t = Add(v, e)  r = Sqrt(t)
            n = Div(d, r)  p = Mul(n, w)  y = Add(p, x) }}"""
        for axes in [(-1, 2), (1, 1), (-1, 1)]:
            for weight in (reals(4), reals(3, 1)):
                self.same(model_of(norm.format(*axes), 13, w=weight), reals(2, 3, 4))
        attention = """g (float[B, M, D] q, float[K, D, N] k, float[K, N, E] v, float[P, Q, R] m)
            => (float[A, M, E] y) {{
            c = Constant<value_float = 0.3>()  a = Mul(c, q)  s = MatMul(a, k)  t = Add(m, s)
            p = Softmax<axis = {}>(t)  y = MatMul(p, v) }}"""
        for axis, queries, keys, masks in [(2, 2, 2, 1), (1, 2, 2, 1), (-1, 2, 1, 2), (-1, 1, 1, 3)]:
            self.same(model_of(attention.format(axis)), reals(queries, 3, 4), reals(keys, 4, 5), reals(keys, 5, 2),
                      reals(masks, 1, 5))

    def test_arithmetic_on_the_host_is_that_of_tensors(self):
        self.same(model_of("""g (float[A, B, C] x) => (int64[N] a, int64[N] b, float[N] c, bool[N] d, int64 e) {
            s = Shape(x)  k = Constant<value_ints = [-2]>()  n = Mul(s, k)  three = Constant<value_int = 3>()
            q = Div(n, three)  m = Mod(q, three)  o = Neg(m)  a = Add(o, q)
            far = Constant<value_ints = [-9223372036854775807]>()  zero = Constant<value_ints = [0]>()
            b = Slice(s, k, far, zero, k)  f = Cast<to = 1>(s)  r = Sqrt(f)  c = Ceil(r)  d = Less(s, three)
            e = ReduceProd<keepdims = 0>(s) }"""), reals(2, 5, 7))

    def test_names_that_are_no_paths_still_load(self):
        weights = {"a": reals(2), "a.b": reals(2), ".c": reals(2), "d.e.f": reals(2)}
        model = model_of("g (float[2] x) => (float[2] y) { y = Sum(x) }", **weights)
        model.graph.node[0].input.extend(weights)
        results = self.ebb.named(model, [reals(2)], upstream=reals(2))
        self.assertEqual(sorted(results), ["grad._c", "grad.a", "grad.a_b", "grad.d.e.f", "grad.in.0", "out.0"])

    def test_weights_of_four_bits(self):
        model = model_of("g (float[1] x) => (float[3] y) { d = DequantizeLinear(w, s)  y = Mul(d, x) }", 21,
                         s=np.array(0.5, "f4"))
        model.graph.initializer.append(onnx.helper.make_tensor("w", onnx.TensorProto.INT4, [3], [-8, 7, -1]))
        np.testing.assert_array_equal(self.ebb(model, np.ones(1, "f4"))[0], [-4, 3.5, -0.5])

    def test_external_weights_lie_within_the_folder(self):
        folder = self.ebb.folder / "model"
        (folder / "parts").mkdir(parents=True)
        weight = reals(3)
        for path in (folder / "parts/w", self.ebb.folder / "secret"):
            path.write_bytes(b"?" + weight.tobytes())
        (folder / "link").symlink_to(self.ebb.folder / "secret")
        os.mkfifo(folder / "pipe")

        def saved(location, offset="1"):
            model = model_of("g (float[3] x) => (float[3] y) { y = Add(x, w) }")
            model.graph.initializer.add(name="w", data_type=1, dims=[3], data_location=1, external_data=[
                {"key": "location", "value": location}, {"key": "offset", "value": offset}])
            (folder / "m.onnx").write_bytes(model.SerializeToString())
            return folder / "m.onnx"

        np.testing.assert_array_equal(self.ebb(saved("parts/w"), np.zeros(3, "f4"))[0], weight)
        for location in ("../secret", "parts/../../secret", str(self.ebb.folder / "secret"), "link"):
            self.refused(saved(location), "the model's folder")
        self.refused(saved("absent"), "cannot read its external file")
        self.refused(saved("pipe"), "cannot read the file")
        self.refused(saved("parts/w", "2"), "cut short")
        self.refused(saved("parts/w", "-1"), 'the offset "-1"')

    def test_one_error_lists_all_that_is_lacking(self):
        self.refused(model_of("""g (float[2] x) => (float[2] y) { a = Det(x)  b = own.Magic(a)  c = Det(b)
            d = Cast<to = 12>(c)  unused = RegexFullMatch(x)  y = Relu<slope = 1>(d) }"""),
                     "lacks: Cast with to=uint32; Det; Relu with the attribute slope; own.Magic")
        self.refused(model_of("g (float[2] x) => (float[2] y) { y = Relu(x) }", 99), "opset 99")

    def test_bad_graphs_are_refused(self):
        head = "g (float[2] x) => (float[2] y) "
        self.refused(model_of(head + "{ a = Add(x, y)  y = Relu(a) }"), "cyclic")
        self.refused(model_of(head + "{ y = Relu(x)  y = Relu(x) }"), "defined twice")
        self.refused(model_of(head + "{ y = own.f(x) }" + function("f (a) => (b) { b = own.f(a) }")), "call themselves")
        doubling = "".join(function(f"f{i} (a) => (b) {{ c = own.f{i + 1}(a)  b = own.f{i + 1}(c) }}")
                           for i in range(40))
        self.refused(model_of(head + "{ y = own.f0(x) }" + doubling + function("f40 (a) => (b) { b = Identity(a) }")),
                     "with its functions inlined")
        for dims, cause in [([2**40], "but has 8"), ([2**40, 2**40], "impossible"), ([-2], "impossible")]:
            model = model_of(head + "{ y = Add(x, w) }", w=reals(2))
            model.graph.initializer[0].dims[:] = dims
            self.refused(model, cause)
        self.refused(b"", "no graph")
        self.refused(b"version https://git-lfs.github.com/spec/v1", "Git LFS")

    def test_the_manual_has_the_table_of_operators(self):
        """With EBB_REWRITE=1, it writes the table."""
        page = Path(__file__).parents[2] / "docs/onnx.md"
        listed = subprocess.run([PROGRAM, "--operators"], check=True, capture_output=True, text=True).stdout
        rows = [line.split() for line in listed.splitlines()]
        table = "These have no attributes: " + ", ".join(row[0] for row in rows if len(row) == 1) + ".\n\n"
        table += "| Operator | Attributes |\n|---|---|\n"
        for name, *attributes in filter(lambda row: len(row) > 1, rows):
            words = (word.removesuffix("=type").replace("|", ", ").partition("=") for word in attributes)
            cell = ", ".join(f"`{key}`" + (f" ({only})" if only else "") for key, _, only in words)
            table += f"| {name} | {cell} |\n"
        text, marker, written = page.read_text().partition("<!-- tests/onnx/test_files.py writes the rest -->\n")
        if os.environ.get("EBB_REWRITE"):
            page.write_text(text + marker + (written := table))
        self.assertEqual(written, table)
