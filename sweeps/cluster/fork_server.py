"""Workers of the embedded Ray as copies of the driver, made once it has loaded its libraries.

A new Python spends most of a small study's time on importing torch, transformers and Tune.
"""

import contextlib
import ctypes
import json
import os
import runpy
import select
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Iterator
from typing import NoReturn

_CUDA_NOT_INITIALISED = 3


def can_fork() -> bool:
    """Neither a thread's locks nor CUDA survive a fork, and macOS's own libraries may not."""
    if sys.platform != "linux" or threading.active_count() > 1:
        return False
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return True
    return driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == _CUDA_NOT_INITIALISED


@contextlib.contextmanager
def fork_server(path: str) -> Iterator[None]:
    """Answers `worker_stub` at this socket. It and its workers end with the block, or with us."""
    lifeline, held = os.pipe()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen(socket.SOMAXCONN)
        if (server := os.fork()) == 0:
            try:
                os.close(held)
                _serve(listener, lifeline)
            finally:
                os._exit(0)
    os.close(lifeline)
    try:
        yield
    finally:
        os.write(held, b"\n")  # Closing would not do, if the calling program has forked too.
        os.close(held)
        os.waitpid(server, 0)


def _serve(listener: socket.socket, lifeline: int) -> None:
    os.setsid()  # Out of reach of Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # No zombies.
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)
    while lifeline not in select.select([listener.fileno(), lifeline], [], [])[0]:
        with listener.accept()[0] as stub:
            if os.fork() == 0:
                listener.close()
                _work(stub, lifeline)


def _work(stub: socket.socket, lifeline: int) -> NoReturn:
    def end_with_either() -> None:
        select.select([stub.fileno(), lifeline], [], [])
        os._exit(1)

    try:
        os.setpgid(0, 0)  # Ray ends a worker's whole group.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for stream, given in enumerate(socket.recv_fds(stub, 1, 2)[1], 1):
            os.dup2(given, stream)
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        request = json.loads(stub.makefile("rb").readline())
        os.environ.clear()
        os.environ.update(request["env"])
        sys.argv = request["argv"]
        stub.sendall(b"\n")
        threading.Thread(target=end_with_either, daemon=True).start()
        runpy.run_path(sys.argv[0], run_name="__main__")
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)
