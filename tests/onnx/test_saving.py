"""The files that save_onnx() writes pass ONNX's checker, and give Ebb's results in ONNX Runtime."""

import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import load_file
from support import PROGRAM

onnxruntime.set_default_logger_severity(4)


def runs_in(path):
    tensors = load_file(path.with_suffix(".safetensors"))
    for run in sorted({key.split(".")[0] for key in tensors}):
        yield [[tensors[key] for key in sorted(tensors) if key.startswith(f"{run}.{role}.")] for role in ("in", "out")]


def tolerance_for(name):
    """As a share of the largest value. Ebb rounds the inputs of a quantized layer too."""
    return {"decoder_f16": 5e-3, "decoder_bf16": 3e-2, "decoder_int8": 2e-2, "decoder_int4": 2e-2}.get(name, 2e-5)


def check_file(path):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    for inputs, outputs in runs_in(path):
        results = session.run(None, {value.name: x for value, x in zip(session.get_inputs(), inputs, strict=True)})
        for got, wanted in zip(results, outputs, strict=True):
            if wanted.dtype.kind == "f":
                largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0.01)
                np.testing.assert_allclose(got, wanted, 0, tolerance_for(path.stem) * largest, strict=True)
            else:
                np.testing.assert_array_equal(got, wanted, strict=True)


class Saving(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        printed = subprocess.run([PROGRAM.with_name("saved_onnx_models"), cls.folder], capture_output=True, text=True,
                                 check=True).stdout
        cls.refused = dict(line.split("\t") for line in printed.splitlines())

    def model(self, name):
        return onnx.load(self.folder / f"{name}.onnx", load_external_data=False)

    def operators(self, name):
        return [node.op_type for node in self.model(name).graph.node]

    def test_every_file_gives_ebbs_results(self):
        files = sorted(self.folder.glob("*.onnx"))
        print(f"{len(files)} saved, {len(self.refused)} refused")
        self.assertGreater(len(files), 1200)
        for path in files:
            with self.subTest(path.stem):
                check_file(path)

    def test_refusals_have_good_reasons(self):
        reasons = {
            r"fixed\.(lgamma|lgamma_negative)\.": "no ONNX form for lgamma",
            r"fixed\.(interleave_counts|unique|bincount)\.": "reads values that depend on its inputs",
            r"fixed\.linear_quantized\.": "must be a whole one",
            r"fixed\.(index_truth|index_mask_and_rows)\.": "nearly the same count",
            r"dynamic\.(squeeze|squeeze_dims)\.": "does not hold for n = 1",
            r"dynamic\.(scatter|scatter_in_place|reduce_amin)\.": "with n = 4, the function throws",
        }
        for name, error in self.refused.items():
            key = name.replace("dynamic.", "fixed.") if name.replace("dynamic.", "fixed.") in self.refused else name
            reason = next((text for pattern, text in reasons.items() if re.match(pattern, key)), "no complex numbers")
            self.assertIn(reason, error, name)

    def test_layers_are_onnxs_own_operators(self):
        self.assertEqual(self.operators("cnn"), ["Conv", "BatchNormalization", "Relu", "MaxPool", "GlobalAveragePool",
                                                 "Squeeze", "Gemm", "Softmax"])
        for name, wanted in {"decoder": {"Gather", "RMSNormalization", "Attention", "Gelu"}, "lstm": {"LSTM"},
                             "gru": {"GRU"}, "encoder": {"LayerNormalization", "Attention"}, "bilinear": {"Resize"},
                             "group_norm": {"GroupNormalization"}, "decoder_int8": {"DequantizeLinear"}}.items():
            self.assertLessEqual(wanted, set(self.operators(name)), name)
        self.assertNotIn("Attention", self.operators("decoder_21"))

    def test_weights_keep_their_names(self):
        def named(name):
            return {tensor.name for tensor in self.model(name).graph.initializer if not tensor.name.startswith("const")}

        self.assertEqual(named("cnn"), {"0.weight", "0.bias", "1.weight", "1.bias", "1.running_mean", "1.running_var",
                                        "7.weight", "7.bias"})
        self.assertEqual(named("decoder"), {"tokens.weight", "positions", "norm.weight", "qkv.weight", "qkv.bias"})
        self.assertEqual(named("gru"), {"weight_ih_l0", "weight_hh_l0"})
        self.assertEqual(named("decoder_int4") - named("decoder"), {"tokens.weight_scale", "qkv.weight_scale"})

    def test_inputs_outputs_and_external_weights(self):
        graph = self.model("decoder_external").graph
        self.assertEqual([onnx.helper.printable_value_info(value) for value in [*graph.input, *graph.output]],
                         ["%ids[INT64, batchxlength]", "%logits[FLOAT, batchxlengthx50]"])
        self.assertGreater((self.folder / "decoder_external.onnx.data").stat().st_size,
                           4 * (self.folder / "decoder_external.onnx").stat().st_size)
