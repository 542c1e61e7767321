import subprocess
import threading
from contextlib import contextmanager, suppress

import httpx2
import pytest

from tests.standins.messages import Reply, quote_first_source
from tests.support.processes import free_port
from tests.support.programs import require_program
from tests.support.servers import wait_until

# Only the folders differ from nginx's defaults: it buffers replies, and drops one that is silent for 60 s.
CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {upstream}; }} }}
}}
"""


@contextmanager
def nginx(folder, upstream):
    port = free_port()
    (folder / "nginx.conf").write_text(CONFIG.format(port=port, upstream=upstream))
    process = subprocess.Popen([require_program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"])

    def serves():
        assert process.poll() is None
        with suppress(httpx2.TransportError):
            return http.get("/healthz").is_success

    try:
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as http:
            wait_until(serves)
            yield http
    finally:
        process.terminate()
        process.wait()


@pytest.mark.parametrize(
    ("settings", "heartbeats"),
    [({"heartbeat_s": 0.05}, 3), pytest.param({}, 7, marks=pytest.mark.slow, id="silent for 70 s")],
)
def test_events_and_heartbeats_cross_nginx_while_the_model_is_silent(
    start_answerer, retriever, model, tmp_path, settings, heartbeats
):
    speak = threading.Event()
    model.script(lambda call: Reply([speak, quote_first_source(call)]))
    service = start_answerer(retriever, **model.settings, **settings)
    body, lines = {"query": "Notice?", "policy": "single", "deadline_s": 300, "stream": True}, []
    with nginx(tmp_path, service.url) as http, http.stream("POST", "/answer", json=body) as reply:
        # The model speaks only once the heartbeats have arrived, so holding them back would end this in an error.
        for line in reply.iter_lines():
            lines.append(line)
            heartbeats -= line.startswith(":") and model.called.is_set()
            if heartbeats == 0:
                speak.set()
    names = [line for line in lines if line.startswith("event: ")]
    assert (names[0], *names[-2:]) == ("event: progress", "event: claim", "event: result")
