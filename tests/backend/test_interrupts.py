"""An interrupt stops C, and leaves Python as it was."""

import os
import shutil
import sys

import numpy as np
import pytest
from helpers import compile_strictly
from jupyter_client import KernelManager
from scripts import ROOT, printed_by

import explorer as ex
from explorer.api.lowering import compilation_of
from explorer.backend.polling import with_polls

COMPILERS = [name for name in ("gcc", "clang") if shutil.which(name)]
PROGRAMS = '''
import os, signal, sys, threading, time
import numpy as np, psutil
import explorer as ex

# A shell starts a background job with interrupts ignored, and Python would leave them so.
signal.signal(signal.SIGINT, signal.default_int_handler)

def once_in_c(action):
    """Act, from another thread, once the main one has stayed in a kernel for a while."""
    def is_in_c():
        return sys._current_frames()[threading.main_thread().ident].f_code.co_name == "watched"

    def wait():
        while not all(time.sleep(0.005) or is_in_c() for _ in range(10)):
            pass
        action()

    thread = threading.Thread(target=wait, daemon=True)
    thread.start()
    return thread

def outcome(run, *arguments):
    thread = once_in_c(lambda: os.kill(os.getpid(), signal.SIGINT))
    try:
        run(*arguments)
    except KeyboardInterrupt:
        thread.join()
        return "stopped"

def endless(x):
    while x[0] > 0:
        x[1] += 1

def changes_nothing(x):
    while x[0] > 0:
        x[1] = 1

def counted(x):
    for i in range(x[0]):
        x[1] = x[1] * 3 + i

def swapping(x):
    while x[0] > 0:
        x = x[::-1] + np.roll(x, 1)
    return x

def pairs(x, y):
    return np.sin(x[:, None] * y).sum(1)

def triples(x, y):
    return (np.sin(x[:, None] * y)[:, :, None] * np.cos(y)).max((1, 2))

ROW, PAIR = ex.spec(("N",), "float64"), ex.spec((2,), "int64")
'''


@pytest.mark.parametrize("compiler", COMPILERS)
def test_each_kind_of_long_loop_stops(compiler, tmp_path):
    code = """
for fn, start in [(endless, 1), (changes_nothing, 1), (counted, 2**62)]:
    low = ex.lower(fn, PAIR)
    print(outcome(low, np.array([start, 0])), outcome(low["c"].run, np.array([start, 0])))
    x = np.array([0, 5])
    low(x)
    assert x.tolist() == [0, 5]
x = np.ones(10**6)
low = ex.lower(pairs, ROW, ROW)
print(outcome(low, x, x), outcome(low.optimize(), x, x))
"""
    assert printed_by(PROGRAMS + code, tmp_path, CC=compiler) == ["stopped stopped"] * 4


def test_temporaries_are_freed_and_threads_come_back(tmp_path):
    code = """
x = np.ones(5 * 10**6)
threaded = ex.lower(triples, ex.spec(("M",), "float64"), ROW)
threaded = threaded.compute_at("sin0", "i").parallel("i", nest="max0")
assert threaded.c.index("omp parallel") < threaded.c.rindex("= allocate(")
for fn, low, arrays in [(swapping, ex.lower(swapping, ROW), [x]), (triples, threaded, [x[:4], x])]:
    small = [-np.arange(3.0)] * len(arrays)
    low(*small)
    used = []
    for _ in range(6):
        assert outcome(low, *arrays) == "stopped"
        used.append(psutil.Process().memory_info().vms)
    print(used[-1] - used[1] < 2 * x.nbytes, np.allclose(low(*small), fn(*small)))
"""
    lines = printed_by(PROGRAMS + code, tmp_path, OMP_NUM_THREADS=3, MALLOC_ARENA_MAX=1)
    assert lines == ["True True"] * 2


def test_the_learners_own_handler_and_other_threads_are_respected(tmp_path):
    code = """
low, other, x = ex.lower(endless, PAIR), np.array([1, 0]), np.array([1, 0])
low(np.array([0, 0]))
signal.signal(signal.SIGINT, lambda *_: print("noted"))
print(outcome(low, x))
signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
background = threading.Thread(target=low, args=[other], daemon=True)
background.start()
print(outcome(low, x), outcome(low, x), background.is_alive(), flush=True)
os._exit(0)
"""
    lines = printed_by(PROGRAMS + code, tmp_path)
    assert lines == ["noted", "stopped", "noted", "stopped stopped True"]


@pytest.mark.parametrize("size", [4096, "N"])
def test_the_hot_loop_of_a_matmul_and_the_learners_c_have_no_test(size):
    square = ex.spec((size, size), "float32")
    low = ex.lower(lambda a, b: a @ b, square, square).optimize(threads=2)
    compiled = with_polls(compilation_of(low)["c"].ir)
    hot = compiled[: compiled.index(" += ")].rpartition("for (")[2]
    assert "_interrupted" in compiled and "_interrupted" not in hot + low.c
    compile_strictly(compiled, "-c", "-Wno-unused-variable")


def test_one_sweep_of_an_array_needs_no_test_but_a_loop_over_no_array_does():
    def polled(fn, size):
        return with_polls(compilation_of(ex.lower(fn, ex.spec((size,), "float64"))).c) is not None

    assert not polled(np.exp, "N") and not polled(np.sum, 10**8)
    assert polled(lambda x: np.sin(np.broadcast_to(x, (10**15,))).sum(), 1)


def test_jupyters_interrupt_stops_a_call_a_check_and_a_timing(tmp_path):
    (tmp_path / "programs.py").write_text(PROGRAMS)
    manager = KernelManager(connection_file=str(tmp_path / "kernel.json"))
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)})
    client = manager.client()

    def run(cell):
        def interrupt_on_request(message):
            if "in C" in message["content"].get("text", ""):
                manager.interrupt_kernel()

        reply = client.execute_interactive(
            cell, output_hook=interrupt_on_request, stop_on_error=False, timeout=120
        )
        return reply["content"].get("ename")

    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        assert run("from programs import *; kept = 7; low = ex.lower(endless, PAIR)") is None
        # check() runs NumPy first, so the function itself must end. Only its C does not.
        planted = (
            "from dataclasses import replace; from explorer.course.faults import planted; "
            "broken = planted(low, 'c', lambda c: replace(c, lines=tuple("
            "replace(x, text=x.text.replace('x[0] > 0', 'x[0] >= 0')) for x in c.lines)))"
        )
        for before, call in [
            ("pass", "low(np.array([1, 0]))"),
            ("pass", "low.time(np.array([1, 0]))"),
            (planted, "broken.check(np.array([0, 0]))"),
        ]:
            cell = f"{before}\nonce_in_c(lambda: print('in C', flush=True))\n{call}"
            assert run(cell) == "KeyboardInterrupt"
        assert run("x = np.array([0, kept]); low(x); assert x[1] == 7") is None
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
