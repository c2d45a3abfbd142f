"""Apps and workers that start at once, as forks of a process that has done their imports.

Importing torch and the rest takes a new process up to ten seconds. A few tests still start the app,
its workers and the commands as a user does, with `App` and `subprocess`.
"""

import os
import sys
from contextlib import contextmanager
from multiprocessing import context, forkserver

import psutil
import torch

from tests.browsing import App
from tests.encoders import LIMIT_FILE
from tpmil.cli.main import main
from tpmil.files import replacing
from tpmil.jobs import queue
from tpmil.processes import SPAWN, without_main_script


class Fork(context.ForkServerProcess):
    """Like a spawned process, it has its parent's environment. Its own children are forks too."""

    log = None

    def start(self):
        forkserver.set_forkserver_preload(["tests.preloaded"])
        server = forkserver._forkserver
        server.ensure_running()
        self._given = dict(os.environ), self.log, server._forkserver_authkey
        with without_main_script():
            super().start()
        if self.log:  # To the system they are the fork server's children, and not this process's.
            with self.log.with_name(f"children-{os.getpid()}").open("a") as children:
                print(self.pid, file=children)

    def run(self):
        server = forkserver._forkserver
        environment, Fork.log, server._forkserver_authkey = self._given
        server.ensure_running = lambda: None  # Or it would start a fork server of its own.
        SPAWN.Process = Fork
        os.environ.clear()
        os.environ.update(environment)
        if self.log:
            with self.log.open("a") as log:
                for stream in sys.stdout, sys.stderr:
                    os.dup2(log.fileno(), stream.fileno())
        # After a fork torch remakes its thread pool at first use, and fails if two threads do.
        torch.set_num_threads(torch.get_num_threads())
        super().run()

    # These two are as in subprocess.Popen.
    def poll(self):
        return self.exitcode

    def wait(self, timeout=None):
        self.join(timeout)
        assert self.exitcode is not None


class ForkedApp(App):
    def _start(self, words, variables):
        process = Fork(target=_run_command, args=(words, variables, self.home))
        process.log = self.home / "app.log"
        process.start()
        return process

    def children(self, process):
        listed = self.home / f"children-{process.pid}"
        pids = map(int, listed.read_text().split() if listed.exists() else [])
        # The number of one that has ended may by now be a stranger's.
        server = psutil.Process(forkserver._forkserver._forkserver_pid)
        living = {child.pid: child for child in server.children()}
        return [living[pid] for pid in pids if pid in living]

    @contextmanager
    def held_at(self, patches):
        """No slide gets past this many patches meanwhile, however quick the machine is."""
        with replacing(self.home / LIMIT_FILE) as draft:
            draft.write_text(str(patches))
        try:
            yield
        finally:
            (self.home / LIMIT_FILE).unlink()


def _run_command(words, variables, folder):
    os.environ.update(variables)
    os.chdir(folder)
    # Tests pause and measure workers, which must not end because the test before was a slow one.
    queue.IDLE_SECONDS = 10**5
    main(words)
