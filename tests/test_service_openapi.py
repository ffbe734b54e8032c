"""schemathesis, against the service's own OpenAPI document."""

import subprocess
import sys

from serving import in_thread

# Most names are drawn from bandits that exist, or nearly every answer would be a 404.
CONFIG = """
[[operations]]
exclude-method = ["PUT", "DELETE"]
parameters = { name = "front" }

[[operations]]
include-method = "DELETE"
parameters = { name = "spare" }
"""
CHECKS = (
    "not_a_server_error,status_code_conformance,"
    "content_type_conformance,response_schema_conformance"
)


def test_schemathesis_finds_no_500_and_no_answer_that_the_document_lacks(tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    with in_thread(tmp_path / "ledger.db") as http:
        http.put("/v1/bandits/front", json={"items": 9, "slots": 2}).raise_for_status()
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{http.base_url}/openapi.json"]
        command += ["--checks", CHECKS, "--seed", "0", "--max-examples", "25"]
        command += ["--phases", "coverage,fuzzing", "--suppress-health-check", "all"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
        assert http.get("/v1/bandits/front").json()["decisions"] > 0
        assert http.get("/healthz").status_code == 200
