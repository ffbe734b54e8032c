"""Install the package outside the checkout, make its folder read-only, and use it as a user would.

Needs the dev extra, for uv. As root it also needs util-linux's setpriv.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
# Root writes through any file mode, unless it gives up this capability.
UNPRIVILEGED = (
    [] if os.geteuid() else ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
)


def install(folder: Path, python: str, source: str | None, lowest: bool) -> Path:
    """Make an environment in `folder`, install the package there, and return its bin folder."""
    if source is None:
        # uv builds the wheel from the sdist, so a file that either one lacks is missed here.
        subprocess.run([*UV, "build", "--out-dir", folder, ROOT], check=True)
        source = str(next(folder.glob("*.whl")))
    subprocess.run([*UV, "venv", "--python", python, folder / "venv"], check=True)
    pip = [*UV, "pip", "install", "--python", folder / "venv"]
    if lowest:
        floors = ["--resolution", "lowest-direct", "--requirements", ROOT / "pyproject.toml"]
        subprocess.run([*pip, *floors], check=True)
    subprocess.run([*pip, source], check=True)
    # Copied, since the modes of linked files would change in uv's cache too.
    subprocess.run([*pip, "--no-deps", "--reinstall", "--link-mode=copy", source], check=True)
    return folder / "venv/bin"


class User:
    """Runs the installed commands in an empty home folder, so with an empty kernel cache."""

    def __init__(self, commands: Path, home: Path) -> None:
        home.mkdir()
        self.home = home
        self.environment = {
            "HOME": str(home),
            "PATH": f"{commands}{os.pathsep}{os.environ['PATH']}",
        }

    def start(self, *command: str) -> subprocess.Popen[str]:
        """Start a command, with both of its outputs on one pipe."""
        return subprocess.Popen(
            [*UNPRIVILEGED, *command],
            cwd=self.home,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *command: str) -> str:
        """Return what a command prints, or end the check if it fails."""
        process = self.start(*command)
        output = process.communicate()[0]
        require(process.returncode == 0, f"{command} failed:\n{output}")
        return output


def require(holds: object, otherwise: str) -> None:
    """End the check unless something holds."""
    if not holds:
        raise SystemExit(f"error: {otherwise}")


def check_example(user: User, package: Path) -> None:
    """Run the README's Python, from a package folder that refuses to be written to."""
    where = "import os, slatebandit as s; print(*s.__path__, os.access(*s.__path__, os.W_OK))"
    found = user.run("python", "-c", where).strip()
    require(found == f"{package} False", f"the package's folder and its writability are {found}")
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"))
    require(blocks, "the README has no Python example")
    user.run("python", "-c", "\n".join(blocks))
    require(any(user.home.rglob("*.nbc")), "no kernel was kept in the user's cache folder")


def check_replay(user: User) -> None:
    """Replay the embedded table on two workers, and write the report."""
    table = user.run(
        *["slatebandit", "replay", "--periods", "50", "--jobs", "2", "--report", "report.html"]
    )
    require("best fixed slate" in table, f"replay printed no scores:\n{table}")
    require("<svg" in (user.home / "report.html").read_text("utf-8"), "the report has no chart")


def check_service(server: subprocess.Popen[str]) -> None:
    """Create a bandit, choose, reward, and fetch the dashboard; then stop the service."""
    said = ""
    while not (address := re.search(r"serving (http://127\.0\.0\.1:\d+)", said)):
        line = server.stdout.readline()
        require(line, f"the service did not start:\n{said}")
        said += line
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(method: str, path: str, body: object = None) -> bytes:
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(address[1] + path, data, headers, method=method)
        with opener.open(request, timeout=60) as response:
            return response.read()

    ask("PUT", "/v1/bandits/front", {"items": ["mars", "tennis", "opera"], "slots": 2})
    slate = json.loads(ask("POST", "/v1/bandits/front/choose", {}))
    require(len(set(slate["items"])) == 2, f"choose answered {slate}")
    answer = ask("POST", "/v1/bandits/front/rewards", {"id": slate["id"], "rewards": [0, 1]})
    require(json.loads(answer) == {"status": "accepted"}, f"a reward got {answer}")
    require(b"front" in ask("GET", "/"), "the dashboard does not list the bandit")
    server.terminate()
    said += server.communicate(timeout=30)[0]
    require(server.returncode == 0, f"the service did not stop cleanly:\n{said}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="the interpreter to install for")
    parser.add_argument("--source", help="such as git+file:///path/to/clone; default: a new wheel")
    parser.add_argument(
        "--lowest", action="store_true", help="take the oldest dependencies allowed"
    )
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name).resolve()
        commands = install(folder, options.python, options.source, options.lowest)
        package = next(folder.glob("venv/lib/python*/site-packages/slatebandit"))
        for path in (package, *package.rglob("*")):
            path.chmod(path.stat().st_mode & ~0o222)
        user = User(commands, folder / "home")
        # Started first, so that the service compiles its kernels beside the other checks.
        with user.start("slatebandit", "serve", "--port", "0") as server:
            try:
                check_example(user, package)
                check_replay(user)
                check_service(server)
            finally:
                server.kill()
    print("The README's example, replay --report and serve all ran from a read-only install.")


if __name__ == "__main__":
    main()
