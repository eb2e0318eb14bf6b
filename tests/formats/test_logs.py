"""Beside TensorBoard and pandas."""

import subprocess

import numpy as np
import pandas as pd
from support import PROGRAMS, Formats
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


class Logs(Formats):
    def test_a_resumed_run_has_each_step_once(self):
        printed = subprocess.run([PROGRAMS / "write_logs"], capture_output=True, text=True, check=True).stdout
        losses = {int(line.split()[0]): float(line.split()[1]) for line in printed.splitlines()}
        self.assertGreater(printed.count("\n"), len(losses))
        events = EventAccumulator("events").Reload()
        self.assertEqual([event.step for event in events.Scalars("step/loss")], list(range(1, 13)))
        np.testing.assert_allclose([event.value for event in events.Scalars("step/loss")], list(losses.values()), 1e-5)

        table = pd.read_csv("log.csv")
        self.assertEqual(list(table), ["epoch", "step", "loss", "lr", "val_accuracy", "val_loss"])
        np.testing.assert_allclose(table["loss"], np.reshape(list(losses.values()), (3, 4)).mean(1), 1e-5)
        for name in list(table)[2:]:
            self.assertEqual([event.step for event in events.Scalars("epoch/" + name)], list(table["step"]))
            np.testing.assert_allclose([event.value for event in events.Scalars("epoch/" + name)], table[name], 1e-6)
