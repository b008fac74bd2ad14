"""Run code that could kill or hang pytest in a process of its own."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]
IMPORTS = "import os, resource, signal, sys\nimport numpy as np, psutil\nimport explorer as ex\n"


def printed_by(code, folder, **environment):
    """The lines that it prints. It is saved in a file, so that its loops can be read."""
    script = folder / "script.py"
    script.write_text(IMPORTS + dedent(code))
    variables = {name: str(value) for name, value in environment.items()}
    with subprocess.Popen(
        [sys.executable, script],
        env=os.environ | {"PYTHONPATH": str(ROOT)} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=180)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # Its children too.
    assert process.returncode == 0, output + errors
    return output.splitlines()
