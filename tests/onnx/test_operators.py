"""ONNX's own tests of its operators, as its Python package generates them."""

import re
import unittest
import warnings

import numpy as np
import onnx
import onnxruntime
from onnx.backend.test.case.node import collect_testcases
from support import Ebb, RefusedError

TYPES = {getattr(onnx.TensorProto, name)
         for name in ["FLOAT", "UINT8", "INT8", "INT32", "INT64", "BOOL", "FLOAT16", "DOUBLE", "BFLOAT16"]}
# Their expected values are those of NumPy's random numbers.
RANDOM = re.compile(r"test_bernoulli")
# ONNX Runtime 1.32 gets 1,533.
LEAST_RIGHT = 1533


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        every = collect_testcases(None)
    for case in every:
        values = [*case.model.graph.input, *case.model.graph.output]
        if all(value.type.tensor_type.elem_type in TYPES for value in values) and not RANDOM.match(case.name):
            yield case


def difference(actual, expected, case):
    """As ONNX's runner compares."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    if expected.dtype.kind in "iub":
        same = actual == expected
    else:
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        same = np.isclose(actual.astype("f8"), expected.astype("f8"), rtol, case.atol, equal_nan=True)
    return None if same.all() else f"{actual[~same][:3]}, not {expected[~same][:3]}"


def runs_in_onnx_runtime(model, inputs):
    onnxruntime.set_default_logger_severity(4)
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString())
        session.run(None, {value.name: x for value, x in zip(session.get_inputs(), inputs, strict=True)})
    except Exception:  # noqa: BLE001, its errors have no other base
        return False
    return True


class Operators(unittest.TestCase):
    def check_all(self, *options):
        right, refused, wrong = 0, [], []
        with Ebb(*options) as ebb:
            for case in cases():
                inputs, outputs = ([as_array(x) for x in part] for part in case.data_sets[0])
                try:
                    results = ebb(case.model, *inputs)
                except RefusedError as error:
                    refused.append(f"{case.name}: {error}")
                    continue
                if "--saved" in options:
                    onnx.checker.check_model(ebb.folder / "outputs.onnx")
                    if re.match("test_(loop|if|scan)", case.name) and runs_in_onnx_runtime(case.model, inputs):
                        self.assertTrue(runs_in_onnx_runtime(onnx.load(ebb.folder / "outputs.onnx"), inputs), case.name)
                problems = [found for pair in zip(results, outputs, strict=True) if (found := difference(*pair, case))]
                wrong += [f"{case.name}: {problem}" for problem in problems]
                right += not problems
        print(f"{right} right, {len(refused)} refused")
        self.assertEqual(len(wrong), 0, "\n".join(wrong))
        # What Ebb lacks must show as the model loads.
        late = [line for line in refused if "it needs what Ebb lacks" not in line and "program's seed" not in line]
        self.assertEqual(len(late), 0, "\n".join(late))
        self.assertGreaterEqual(right, LEAST_RIGHT)

    def test_no_answer_is_wrong(self):
        self.check_all()

    def test_nor_is_one_from_a_plan(self):
        self.check_all("--captured")

    def test_nor_is_one_from_a_model_that_was_saved_again(self):
        self.check_all("--saved")
