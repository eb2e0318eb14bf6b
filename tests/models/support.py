"""Runs tokenizers and language models in Ebb.

    EBB_PROGRAMS=$PWD/build/tests python -m unittest discover -s tests/models
"""

import json
import os
import subprocess
from pathlib import Path

PROGRAM = Path(os.environ["EBB_PROGRAMS"]).resolve() / "run_language_models"


class RefusedError(Exception):
    pass


class Ebb:
    """One process for any number of requests."""

    def __enter__(self):
        self.process = subprocess.Popen([PROGRAM], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        return self

    def __exit__(self, *_):
        self.process.communicate()
        assert self.process.returncode == 0, f"it ended with status {self.process.returncode}"

    def __call__(self, task, **request):
        self.process.stdin.write(json.dumps({"task": task} | request, default=str).encode() + b"\n")
        self.process.stdin.flush()
        line = self.process.stdout.readline()
        assert line, "it crashed"
        answer = json.loads(line)
        if isinstance(answer, dict) and "error" in answer:
            raise RefusedError(answer["error"])
        return answer
