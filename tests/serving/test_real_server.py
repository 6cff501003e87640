"""The export on TF Serving itself, over REST and with server-side batching."""

import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.serving.expected import completions, mixed_rows

SERVER = shutil.which("tensorflow_model_server")
pytestmark = pytest.mark.skipif(not SERVER, reason="tensorflow_model_server is not on PATH")


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


def is_ready(url):
    try:
        return "AVAILABLE" in requests.get(url, timeout=5).text
    except requests.ConnectionError:
        return False


@pytest.fixture(scope="module", params=[[], ["--enable_batching=true"]], ids=["no flags", "batching"])
def predict(request, exported):
    grpc, rest = free_ports()
    url = f"http://127.0.0.1:{rest}/v1/models/gpt2"
    flags = [f"--port={grpc}", f"--rest_api_port={rest}", "--model_name=gpt2", f"--model_base_path={exported.parent}"]

    def post(instances, **body):
        reply = requests.post(f"{url}:predict", json={"instances": instances, **body}, timeout=60)
        assert reply.ok, reply.text
        return reply.json()["predictions"]

    with subprocess.Popen([SERVER, *flags, *request.param]) as server:
        try:
            deadline = time.monotonic() + 180
            while not is_ready(url):
                assert server.poll() is None and time.monotonic() < deadline, "the server did not load the export"
                time.sleep(0.5)
            yield post
        finally:
            server.kill()


def test_serving_default(predict):
    good, bad = predict(["Hello", "\x01" * 2000])
    assert good["finish_reason"] in ("stop", "length") and good["error"] == ""
    assert "2000 tokens" in bad["error"]


def test_concurrent_requests_equal_python(predict, long_window):
    rows = mixed_rows(8, longest_prompt=100, longest_completion=20)
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda row: predict([row], signature_name="generate")[0], rows))
    assert [reply | {"ids": reply["ids"][: reply["length"]]} for reply in replies] == completions(long_window, rows)
