"""The `phenorisk` script in a child process, with a fault."""

import os
import resource
import signal
import sys
from importlib import import_module

from phenorisk.cli.app import main


def run_command(folder, arguments, killed_after=None, file_size_limit=None):
    os.chdir(folder)
    if killed_after:
        path, _, name = killed_after.rpartition(".")
        module = import_module(f"phenorisk.{path}")
        step = getattr(module, name)

        def fatal(*given, **named):
            step(*given, **named)
            os.kill(os.getpid(), signal.SIGKILL)

        setattr(module, name, fatal)
    if file_size_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size_limit, file_size_limit))
    sys.argv = ["phenorisk", *arguments]
    main()
