"""What the embedded Ray runs to start a worker, in place of its own `setup_worker.py`.

It has the fork server make the worker, and lives as long as that does. It imports next to nothing.
"""

import json
import os
import socket
import sys
from pathlib import Path

SOCKET_VARIABLE = "OODSWEEP_FORK_SERVER"
_CONTEXT = "--serialized-runtime-env-context="


def _is_forked(words: list[str]) -> bool:
    """Returns when the worker has ended, or at once if none can be forked."""
    contexts = [json.loads(w.removeprefix(_CONTEXT)) for w in words if w.startswith(_CONTEXT)]
    context = contexts[0] if contexts else {}
    if context.get("command_prefix") or words[0].startswith("-"):  # It needs another Python.
        return False
    request = {
        "argv": [word for word in words if not word.startswith((_CONTEXT, "--language="))],
        "env": dict(os.environ) | context.get("env_vars", {}),
    }
    with socket.socket(socket.AF_UNIX) as server:
        try:
            server.connect(os.environ[SOCKET_VARIABLE])
            socket.send_fds(server, [b" "], [1, 2])
            server.sendall(json.dumps(request).encode() + b"\n")
            taken = server.recv(1)
        except OSError:
            return False
        server.recv(1)
    return bool(taken)


if __name__ == "__main__" and not _is_forked(sys.argv[1:]):
    script = Path(next(word for word in sys.argv[1:] if word.endswith(".py")))
    rays_own = str(script.with_name("setup_worker.py"))
    os.execv(sys.executable, [sys.executable, rays_own, *sys.argv[1:]])
