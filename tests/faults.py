"""Running a command into a kill, a full disk or a lack of memory, in a process of its own."""

import io
import itertools
import multiprocessing
import os
import resource
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path

from tests.forking import Fork
from tpmil.cli.main import main
from tpmil.errors import TPMILError


def in_child(function, *arguments):
    """The function's result, or the number of the signal that ended it."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = Fork(target=_answer, args=(sender, function, arguments))
    child.start()
    sender.close()
    result = None
    with suppress(EOFError):
        result = receiver.recv()
    child.join()
    return -child.exitcode if child.exitcode else result


def _answer(sender, function, arguments):
    sender.send(function(*arguments))


def killed(words, moment, size):
    """Send the command SIGKILL at the nth change to its folder: if a write, `size` bytes in."""
    out, changes = str(words[words.index("--out") + 1]), itertools.count(1)

    def kill(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    def progress(event, details):
        writes = event == "open" and details[2] & os.O_CREAT
        is_change = writes or event in ("os.rename", "os.remove")
        if is_change and str(details[0]).startswith(out) and next(changes) >= moment:
            _cap(resource.RLIMIT_FSIZE, size) if writes else kill()

    signal.signal(signal.SIGXFSZ, kill)
    sys.addaudithook(progress)
    return _command(words)


def on_a_full_disk(words, size):
    """No file may grow past `size` bytes."""
    _cap(resource.RLIMIT_FSIZE, size)
    return _command(words)


def refusals(calls, memory, cpu_seconds):
    """The message of each (function, *arguments), with only so much more memory and time."""
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    _cap(resource.RLIMIT_AS, in_use + memory)
    _cap(resource.RLIMIT_CPU, cpu_seconds)
    messages = []
    for function, *arguments in calls:
        try:
            function(*arguments)
            messages.append("not refused")
        except TPMILError as error:
            messages.append(str(error))
    return messages


def _cap(kind, value):
    resource.setrlimit(kind, (value, value))


def _command(words):
    """Its exit status and complaints."""
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as complaints:
        try:
            main([str(word) for word in words])
        except SystemExit as end:
            return end.code, complaints.getvalue().splitlines()
