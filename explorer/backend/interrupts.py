"""Turn an interrupt into a flag that C can test.

Python only notes a signal when it comes, and acts on it once C has returned. So for the length of
a call a handler of ours stands in front of Python's. It raises the flag, the kernel sees that and
returns (`polling.py`), and Python then raises KeyboardInterrupt as it always does.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from explorer.backend.compiler import load

PROTOTYPES = "int *start_watching(void); int stop_watching(void); int *never(void);"
WATCHER = """\
#define _XOPEN_SOURCE 700
#include <signal.h>
#include <stddef.h>

static volatile sig_atomic_t interrupted, lowered;
static struct sigaction theirs;
static int watching;

static void notice(int number, siginfo_t *info, void *context)
{
    if (theirs.sa_flags & SA_SIGINFO) theirs.sa_sigaction(number, info, context);
    else theirs.sa_handler(number);
    interrupted = 1;  /* Last, so that Python knows by the time that the kernel returns. */
}

/* Jupyter sets its handler anew for each cell, so ours cannot simply stay. */
volatile sig_atomic_t *start_watching(void)
{
    interrupted = 0;
    struct sigaction ours;
    sigaction(SIGINT, NULL, &ours);
    if (ours.sa_handler != SIG_IGN && ours.sa_handler != SIG_DFL && ours.sa_sigaction != notice) {
        theirs = ours;
        ours.sa_sigaction = notice;
        ours.sa_flags |= SA_SIGINFO;
        watching = sigaction(SIGINT, &ours, NULL) == 0;
    }
    return &interrupted;
}

int stop_watching(void)
{
    if (watching) sigaction(SIGINT, &theirs, NULL);
    watching = 0;
    return interrupted;
}

volatile sig_atomic_t *never(void) { return &lowered; }
"""


@cache
def _watcher() -> Any:
    return load(WATCHER, PROTOTYPES)


def interruptible(function: Callable[..., int | None]) -> Callable[..., int | None]:
    """Wrap a compiled kernel so that an interrupt, such as Ctrl-C, stops it.

    `function` takes a pointer to the flag as its first argument, which the wrapper supplies.
    """
    watcher = _watcher()
    start_watching, stop_watching, never = (
        watcher.start_watching,
        watcher.stop_watching,
        watcher.never(),
    )

    def watched(*arguments: Any) -> int | None:
        if threading.get_ident() != threading.main_thread().ident:
            return function(never, *arguments)  # Python interrupts only its main thread.
        try:
            status = function(start_watching(), *arguments)
        finally:
            was_cut_short = stop_watching()
        if was_cut_short:  # Python's handler raised nothing, but there is no result to return.
            raise KeyboardInterrupt
        return status

    return watched
