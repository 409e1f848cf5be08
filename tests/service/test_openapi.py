import os
import random
import subprocess
import sys

import schemathesis

from tests.service.browser_harness import BrowserHarness
from tests.service.factories import draw_request, make_topology

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
    "ignored_auth",
    "unsupported_method",
]


def test_schemathesis_finds_no_server_error_or_schema_violation(state_path, tmp_path):
    options = {
        "--header": "Authorization: Bearer secret",
        "--checks": ",".join(CHECKS),
        "--max-examples": os.environ.get("SLICEWAVE_EXAMPLES", "3"),
        "--phases": "examples,coverage,fuzzing",
        "--suppress-health-check": "all",
        "--seed": "1",
    }
    harness = BrowserHarness(None)
    harness.start(make_topology("01 12 20"), state_path)
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()", "run"]
    command += [f"{harness.url}/openapi.json", *(f"{name}={value}" for name, value in options.items())]
    environment = os.environ | {"NO_PROXY": "127.0.0.1"}
    process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    harness.stop()
    assert process.returncode == 0, process.stdout + process.stderr
    assert "Tested: 39" in process.stdout


def test_responses_of_loaded_network_match_their_schemas(client):
    """Schemathesis's requests rarely lead to a moved slice or an active lightpath."""
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    rng = random.Random(1)
    views = "slices flows lightpaths changes rejections failures load fullest network nodes/b/table"
    for number in range(100):
        method, url, body = draw_request(rng, make_topology())
        requests = [(method, url, body), ("GET", url, None)]
        if number % 50 == 49:
            requests += [("GET", f"/v1/{view}", None) for view in views.split()]
        for method, url, body in requests:
            operation = schema.find_operation_by_path(method, url)
            operation.validate_response(client.request(method, url, json=body))
