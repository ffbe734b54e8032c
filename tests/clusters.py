"""A throwaway PostgreSQL server, which listens only on a Unix socket in its own folder."""

import os
import shutil
import subprocess
import tempfile
from itertools import count
from pathlib import Path
from urllib.parse import quote


def binaries():
    """Return the folder of PostgreSQL's programs, which Debian keeps off the PATH, or None."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


class Cluster:
    def __init__(self):
        self.folder, self._numbers = Path(tempfile.mkdtemp(prefix="pg")), count()
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if self._user:
            shutil.chown(self.folder, self._user)
        self.run("initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8")
        self.start()

    def run(self, program, *arguments):
        done = subprocess.run(
            [binaries() / program, *arguments],
            env={"PGDATA": "data", "PGHOST": str(self.folder), "PGUSER": "postgres", "LC_ALL": "C"},
            cwd=self.folder,
            user=self._user,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self):
        options = f"-c listen_addresses= -c unix_socket_directories={self.folder}"
        self.run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def crash(self):
        """Stop without a checkpoint, so that the next start must recover."""
        self.run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def database(self):
        """Return a URL that sees only a new schema, which is far cheaper than a database."""
        name = f"test{next(self._numbers)}"
        self.run("psql", f"--command=CREATE SCHEMA {name}")
        place = f"host={quote(str(self.folder))}&options=-csearch_path%3D{name}"
        return f"postgresql://postgres@/postgres?{place}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.folder)
