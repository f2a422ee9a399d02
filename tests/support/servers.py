"""Real servers on loopback: S3, MLflow and PostgreSQL."""

import contextlib
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from support.processes import Started, free_port, guarded, is_listening, wait_for

PASSWORD = "pw-7d1f0c93"


def leaks(folder):
    """The files in the folder that have the password."""
    files = (file for file in folder.rglob("*") if file.is_file())
    return [file for file in files if PASSWORD.encode() in file.read_bytes()]


class S3:
    """Moto's server, with one bucket. Requests for the file `held` wait until it is None."""

    def __init__(self):
        import boto3
        from moto.server import DomainDispatcherApplication, create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.held, self.waiting, self.written = None, 0, []
        self._app = DomainDispatcherApplication(create_backend_app)
        self._server = make_server("127.0.0.1", 0, self._serve, threaded=True)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._server.port}",
            "AWS_ACCESS_KEY_ID": "tests",
            "AWS_SECRET_ACCESS_KEY": "s3-secret-5be2a8",
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        endpoint, key, secret, region = self.variables.values()
        keys = {"aws_access_key_id": key, "aws_secret_access_key": secret}
        boto3.client("s3", region, endpoint_url=endpoint, **keys).create_bucket(Bucket="lab")

    def close(self):
        self.held = None
        self._server.shutdown()

    def _serve(self, request, respond):
        if self.held and request["PATH_INFO"].endswith(self.held):
            self.waiting += 1
            wait_for(lambda: self.held is None, "the file is released")
        if request["REQUEST_METHOD"] == "PUT":
            self.written.append(request["PATH_INFO"])
        return self._app(request, respond)


@contextlib.contextmanager
def mlflow_server(folder, port):
    env = guarded(folder, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port]
    command += ["--workers", 1, "--backend-store-uri", f"sqlite:///{folder}/server.db"]
    command += ["--uvicorn-opts", "--lifespan off"]  # Or else it would look for Docker containers.
    with Started(command, env, folder / "log", cwd=folder) as server:
        wait_for(lambda: is_listening(port), "MLflow listens", server)
        yield


def postgres_programs():
    """The folder of PostgreSQL's server programs, if they are installed."""
    found = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    return next((Path(initdb).resolve().parent for initdb in found if initdb), None)


@contextlib.contextmanager
def postgres_server():
    """Yields its URL, which holds a password."""
    programs, port = postgres_programs(), free_port()
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        if user:
            shutil.chown(folder, user)
        (folder / "password").write_text(PASSWORD)
        setup = ["--no-sync", "--auth=scram-sha-256", "--username=lab", "--pwfile=password"]
        subprocess.run(
            [programs / "initdb", *setup, "--encoding=UTF8", "--locale=C", "data"],
            cwd=folder,
            user=user,
            check=True,
            capture_output=True,
        )
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""]
        with Started(command, {}, folder / "log", cwd=folder, user=user) as server:
            wait_for(lambda: "ready to accept" in server.output, "PostgreSQL is ready", server)
            yield f"postgresql://lab:{PASSWORD}@127.0.0.1:{port}/postgres"
            server.interrupt()
            server.wait()
