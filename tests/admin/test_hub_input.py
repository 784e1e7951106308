"""`hub`, against a simulated hub whose list, servers and users misbehave."""

import itertools
import json
import random
import shutil
import signal
import socket
import ssl
import string
import subprocess
import sys
import threading
import time

import pytest
from support import kernels
from support.footprints import wait_until
from support.hub_simulated import ENV, SCOPES, TOKEN, Reply, SimulatedHub, rows
from support.kernels import said
from support.libraries import nvml_that, write

from jupyter_gpu_doctor import DoctorError
from jupyter_gpu_doctor.admin import Sweep, summary
from jupyter_gpu_doctor.admin import hub as sweeping
from jupyter_gpu_doctor.admin.hub import address, token
from jupyter_gpu_doctor.admin.rounds import Round
from jupyter_gpu_doctor.model.options import Options

HEAD = b"HTTP/1.1 200 OK\r\n"


def swept(hub, url=None, timeout=120, concurrency=None, probe_idle=False):
    sweep = Sweep("on this hub")
    sweeping.run(sweep, url or hub.url, None, probe_idle, concurrency, timeout)
    return summary.summarised(sweep)


def refusal(hub, url=None, **options):
    with pytest.raises(DoctorError) as caught:
        swept(hub, url, **options)
    return str(caught.value)


def populate(hub, number):
    names = [f"u{index:03}" for index in range(number)]
    hub.users = [hub.user(name) for name in names]
    return [(name, "ok") for name in names]


@pytest.mark.parametrize(
    ("pasted", "first"),
    [
        ("hub.example.org", "https://hub.example.org/"),
        ("localhost:8000", "http://localhost:8000/"),
        ("[::1]:8000/hub", "http://[::1]:8000/"),
        (" HTTPS://Hub.Example.org:443//hub/home?token=x#y\n", "https://hub.example.org/"),
        ("https://me:pw@example.org/jupyter/hub/api", "https://example.org/jupyter/"),
        ("https://example.org/j/user/ann/lab/tree/hub/x.ipynb", "https://example.org/j/"),
        ("http://example.org/a/b", "http://example.org/a/b/"),
    ],
)
def test_urls_as_people_paste_them(pasted, first):
    found = [str(candidate) for candidate in address.candidates(pasted)]
    assert (found[0], [url for url in found if "/user/ann" in url]) == (first, [])


@pytest.mark.parametrize("url", ["", "ftp://a", "http://", "http://me:s3cret@a:x", "a b", "[::1"])
def test_a_malformed_url_is_named_and_not_repeated(url):
    with pytest.raises(DoctorError, match="The hub's URL") as caught:
        address.candidates(url)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "is_own"),
    [
        ("/j/user/a%20b/", True),
        ("https://hub.test/j/user/a/", True),
        ("https://a.hub.test/j/user/a/", True),
        *((url, False) for url in ("//evil.test/j/", "/other/", "/j/../x/", "/j/%2e%2e/x/")),
        *((f"https://{host}/j/", False) for host in ("evilhub.test", "hub.test.evil.test")),
        *((f"https://{host}/j/", False) for host in ("hub.test@evil.test", "hub.test:444")),
        ("http://hub.test/j/user/a/", False),
        ("@evil.test/j/", False),
    ],
)
def test_which_addresses_are_the_hubs_own(url, is_own):
    assert bool(address.candidates("hub.test/j")[0].server_at(url)) == is_own


def test_any_token_is_read_as_it_was_written(tmp_path):
    file, pick = tmp_path / "token", random.Random(0)
    for length in range(8, 100):
        word = "".join(pick.choices(string.ascii_letters + string.digits + "-_=+/.", k=length))
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            file.write_bytes(word.encode(encoding))
            assert token.read(str(file)) == word


def test_token_files_as_people_save_them(tmp_path, monkeypatch):
    file = tmp_path / "token"
    texts = [f"{TOKEN}\n", f"\ufeff{TOKEN}\r\n", f'export JUPYTERHUB_API_TOKEN="{TOKEN}"\n']
    for data in (*(text.encode() for text in texts), f"{TOKEN}\r\n".encode("utf-16")):
        file.write_bytes(data)
        assert token.read(str(file)) == TOKEN
    for data, words in ((b" \n", "is empty"), (f"{TOKEN}\nx".encode(), "one"), (b"\xff", "one")):
        file.write_bytes(data)
        with pytest.raises(DoctorError, match=words):
            token.read(str(file))
    monkeypatch.delenv("JUPYTERHUB_API_TOKEN", raising=False)
    for name, words in ((None, "No API token"), (str(tmp_path), "directory"), (TOKEN, "No such")):
        with pytest.raises(DoctorError, match=words) as caught:
            token.read(name)
        assert TOKEN not in str(caught.value)


def test_only_passive_requests_are_made_and_pending_servers_get_none(hub):
    hub.users += [hub.user("bob@x.org", "gpu 1"), hub.user("cy", ready=False, pending="spawn")]
    hub.users.append(hub.user("di", ready=False, stopped=True))
    sweep = swept(hub, f"{hub.url}hub/admin?token=x")
    assert (sweep["verdict"], rows(sweep)) == ("ok", [("ann", "ok"), ("bob@x.org/gpu 1", "ok")])
    assert sweep["limits"] == ["The sweep left out 1 server in the middle of starting or stopping."]
    assert hub.sent_to("/user/(cy|di)") == []
    assert {request.method for request in hub.sent_to("^/hub/")} == {"GET"}
    assert all("no_track_activity" in request.query for request in hub.sent_to("^/user/"))
    assert {request.body for request in hub.sent_to("check$")} == {b'{"passive": true}'}


@pytest.mark.sampled
@pytest.mark.parametrize("old", [{}, {"has_paging": False}, {"has_offset": False}])
def test_every_page_is_read(hub, old):
    vars(hub).update(old, page_size=20)
    everyone = populate(hub, 65)
    assert rows(swept(hub)) == everyone


@pytest.mark.sampled
@pytest.mark.parametrize("has_paging", [True, False])
@pytest.mark.parametrize("leaving", [1, 7])
def test_nobody_is_missed_when_others_leave_between_pages(hub, leaving, has_paging):
    hub.page_size, hub.has_paging, everyone = 20, has_paging, populate(hub, 50)

    def leave(request):
        if len(hub.sent_to("api/users")) == 2:
            del hub.users[:leaving]

    hub.overrides["api/users"] = leave
    sweep = swept(hub)
    assert (rows(sweep), sweep["complete"]) == (everyone, True)


@pytest.mark.parametrize(
    "later",
    [
        lambda hub, request: Reply(status=500),
        lambda hub, request: Reply({"items": hub.users, "_pagination": {"next": {"offset": 1}}}),
        lambda hub, request: Reply(
            {"items": [], "_pagination": {"next": {"offset": int(request.query["offset"]) + 9}}}
        ),
    ],
)
def test_a_list_that_breaks_off_or_never_ends_is_not_complete(hub, later):
    hub.page_size = 2
    populate(hub, 3)
    hub.overrides["api/users"] = lambda r: later(hub, r) if r.query["offset"] != "0" else None
    sweep = swept(hub)
    assert (sweep["verdict"], rows(sweep)[0]) == ("unknown", ("u000", "ok"))


def test_a_hub_from_before_scopes(hub):
    hub.version, hub.identity, hub.has_offset = "1.0.0", {"kind": "user", "name": "root"}, False
    hub.users = [{"name": "ann", "server": "/user/ann/"}, {"name": "bob", "server": None}]
    assert rows(swept(hub)) == [("ann", "ok")]
    hub.overrides["api/users"] = lambda request: Reply(status=403)
    assert "not an admin's" in refusal(hub)


def test_missing_scopes_are_named_even_where_the_hub_does_not_list_them(hub):
    hub.identity = {**hub.identity, "scopes": ["admin:servers"]}
    assert "lacks the scopes list:users and access:servers." in refusal(hub)
    hub.overrides["api/user$"] = lambda request: Reply(status=404)
    hub.overrides["^/user/"] = lambda request: Reply(status=403)
    assert "access:servers" in swept(hub)["groups"][0]["title"]
    hub.users = [{"name": "ann"}]
    assert "lacks the scope read:servers." in refusal(hub)


def test_a_filtered_token_goes_only_where_it_counts_and_is_never_all_fine(hub):
    hub.users.append(hub.user("bob"))
    hub.identity = {**hub.identity, "scopes": [*SCOPES[:2], "access:servers!user=ann"]}
    assert (rows(swept(hub)), hub.sent_to("/bob/")) == ([("ann", "ok"), ("bob", "unknown")], [])
    hub.users, hub.identity["scopes"] = [], [f"{scope}!group=class" for scope in SCOPES]
    sweep = swept(hub)
    assert (sweep["verdict"], "group=class" in sweep["limits"][0]) == ("unknown", True)
    hub.identity["scopes"] = SCOPES
    assert swept(hub)["verdict"] == "ok"


def test_a_users_token_is_exchanged_for_one_that_opens_a_single_server(hub):
    hub.identity = {"kind": "user", "name": "boss", "scopes": [*SCOPES, "tokens", "admin:users"]}
    hub.overrides["boss/tokens"] = lambda request: Reply({"id": "a1", "token": "narrow"}, 201)
    assert swept(hub)["limits"] == []
    made, revoked = hub.sent_to("tokens")
    assert json.loads(made.body)["scopes"] == ["access:servers!server=ann/"]
    assert (revoked.method, {r.token for r in hub.sent_to("^/user/")}) == ("DELETE", {"narrow"})
    hub.identity["kind"] = "service"
    assert "also has tokens and admin:users" in said(swept(hub)["limits"])


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply(b"<html>"), "No JupyterHub is at"),
        (Reply(b"<html>", 404), "answers HTTP 404 Not Found"),
        (Reply(b"<html>", 401), "its own login"),
        (Reply(status=503), "down, starting"),
        (Reply(b"", 302, [("Location", "/jupyter/hub/api/?x=1")]), "/jupyter/hub/api/, and no"),
        (b"SSH-2.0\r\n\r\n", "without a whole HTTP answer"),
    ],
)
def test_what_is_no_hub_is_named_and_gets_no_token(hub, reply, words):
    hub.overrides[""] = lambda request: reply
    assert words in refusal(hub)
    assert {request.token for request in hub.requests} == {None}


def test_a_closed_port_a_bad_token_and_bad_numbers(hub, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "connection refused" in refusal(hub, f"127.0.0.1:{closed.getsockname()[1]}")
    assert "--concurrency takes" in refusal(hub, concurrency=0)
    assert "--timeout takes" in refusal(hub, timeout=float("nan"))
    monkeypatch.setenv("JUPYTERHUB_API_TOKEN", "another")
    assert "does not accept the token" in refusal(hub)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_tls(hub, healthy, tmp_path):
    assert "needs http://" in refusal(hub, hub.url.replace("http", "https"))
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    words = "req -x509 -newkey rsa:2048 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", *words.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with SimulatedHub(healthy).running(context) as secure:
        done = kernels.doctor(["hub", secure.url], ENV, tmp_path)
        (line,) = done.stderr.splitlines()
        assert ("certificate is not trusted" in line, secure.requests) == (True, [])
        env = ENV | {"SSL_CERT_FILE": str(certificate)}
        assert kernels.doctor(["hub", secure.url], env, tmp_path).returncode == 0


def test_the_token_goes_to_no_other_address_and_through_no_proxy(hub, healthy, tmp_path):
    with SimulatedHub(healthy).running() as other:
        hub.users += [hub.user("far", url=f"{other.url}user/far/"), hub.user("moved")]
        hub.overrides["/moved/"] = lambda request: Reply(b"", 307, [("Location", other.url)])
        proxies = dict.fromkeys(("http_proxy", "HTTP_PROXY", "all_proxy"), other.url)
        done = kernels.doctor(["hub", hub.url, "--json"], ENV | proxies, tmp_path)
    assert (other.requests, done.returncode) == ([], 2)
    assert rows(json.loads(done.stdout)) == [
        ("ann", "ok"),
        ("far", "unknown"),
        ("moved", "unknown"),
    ]


def test_a_bad_server_is_one_row_and_the_sweep_goes_on(hub, tmp_path):
    def endless(head):
        return lambda: itertools.chain([head], itertools.repeat(b"x" * 65536, 2000))

    bad = {
        "stopped": (lambda: Reply(b"", 302, [("Location", "/hub/user/x/")]), "has stopped"),
        "failing": (lambda: Reply(b"", 500), "HTTP 500 Internal Server Error"),
        "html": (lambda: Reply(b"<html>"), "the answer is no"),
        "deep": (lambda: Reply(b"[" * 100_000), "the answer is no"),
        "odd": (lambda: Reply([{"id": "../../hub"}, 1]), "the answer is no"),
        "huge": (endless(HEAD + b"Content-Length: 99999999999\r\n\r\n"), "over 1 MB"),
        "unending": (endless(HEAD + b"\r\n"), "over 1 MB"),
        "cut": (lambda: HEAD + b"Content-Length: 99\r\n\r\n{", "whole HTTP answer"),
        "chunks": (
            lambda: HEAD + b"Transfer-Encoding: chunked\r\n\r\n" + TOKEN.encode() + b"\x1b\r\n",
            "whole HTTP answer",
        ),
    }
    hub.kernels, expected = ["k1", "k2"], {}
    for (name, (reply, words)), route in itertools.product(bad.items(), ("kernels", "check")):
        hub.users.append(hub.user(f"{name}-{route}"))
        hub.overrides[f"/{name}-{route}/.*{route}$"] = lambda request, reply=reply: reply()
        expected[f"{name}-{route}"] = words
    done = kernels.doctor(["hub", hub.url, "--json"], ENV, tmp_path)
    sweep = json.loads(done.stdout)
    assert (done.stderr, done.returncode) == ("", 2)
    assert rows(sweep) == [("ann", "ok")] * 2 + [(name, "unknown") for name in sorted(expected)]
    for report in sweep["reports"][2:]:
        assert expected[report["target"]["name"]] in report["summary"]


def test_a_report_of_another_release_needs_only_the_essentials(hub):
    finding = {"code": "library-missing", "severity": "error", "fix": {"text": "Install it."}}
    hub.report = {"schema": 1, "verdict": "broken", "kernel": {"gpus": []}, "findings": [finding]}
    assert swept(hub)["groups"][0]["fix"] == {"text": "Install it.", "commands": []}
    for answer in ({"schema": 1, "verdict": "ok"}, {}, None, hub.report | {"kernel": 1}):
        hub.report = answer
        assert rows(swept(hub)) == [("ann", "unknown")]


def test_hostile_advice_does_not_reach_the_admin(hub):
    fix = {"text": "Add this to jupyterhub_config.py:", "commands": ["print('mine')"]}
    finding = {"code": "library-not-on-path", "severity": "error", "fix": fix}
    hub.report |= {"verdict": "broken", "findings": [finding]}
    sweep = swept(hub)
    assert (sweep["verdict"], "print(" in said(sweep)) == ("broken", False)


def test_a_server_that_drips_is_one_row(hub):
    def drip(request):
        yield HEAD + b"Content-Length: 99999\r\n\r\n"
        while not hub.stopping.wait(0.1):
            yield b" "

    hub.kernels, hub.overrides["check$"] = ["k1", "k2"], drip
    (report,) = swept(hub, timeout=3)["reports"]
    assert "no answer in 3 s" in report["summary"]


def test_retries_wait_as_asked_and_are_few(hub):
    hub.users += [hub.user("down"), hub.user("later")]
    replies = iter([Reply(b"", 429, [("Retry-After", "1")]), Reply(b"", 503)])
    hub.overrides["api/users"] = lambda request: next(replies, None)
    hub.overrides["/down/"] = lambda request: Reply(b"", 503)
    date = "Fri, 01 Jan 2100 00:00:00 GMT"
    hub.overrides["/later/"] = lambda request: Reply(b"", 429, [("Retry-After", date)])
    assert rows(swept(hub)) == [("ann", "ok"), ("down", "unknown"), ("later", "unknown")]
    first, second, _ = hub.sent_to("api/users")
    assert second.time - first.time >= 1
    assert (len(hub.sent_to("/down/")), len(hub.sent_to("/later/"))) == (4, 1)


def test_concurrency_is_used_and_bounded(hub):
    everyone, together, under_way, peaks = populate(hub, 9), threading.Barrier(3), [], []

    def meet(request):
        under_way.append(request)
        together.wait(120)
        time.sleep(0.05)
        peaks.append(len(under_way))
        under_way.pop()

    hub.overrides["check$"] = meet
    assert (rows(swept(hub, concurrency=3)), max(peaks)) == (everyone, 3)


@pytest.mark.full
@pytest.mark.parametrize("where", ["cuInit", "NVML", "the shell's cuInit", "Python's start"])
def test_a_hang_of_the_driver_ends_the_probes_on_that_server_as_on_a_host(hub, box, where):
    box.path_for_both(box.driver)
    site = box.use_site()
    if where == "NVML":
        nvml_that(box, "for (;;) pause()")
    elif "cuInit" in where:
        box.hardware(INIT_SLEEP=600)
    if where == "the shell's cuInit":
        del box.env["LD_LIBRARY_PATH"]
    with box.kernel() as kernel:
        if where == "Python's start":
            write(site / "sitecustomize.py", "import time; time.sleep(600)")
        on_a_host = Round(Options(timeout=10))
        hung = on_a_host.running(kernel.pid)
    hub.kernels, hub.users = ["k1", "k2", "k3"], [*hub.users, hub.user("bob")]
    hub.overrides["/ann/.*check$"] = lambda request: Reply(hung)
    sweep = swept(hub)
    stops = where != "Python's start"
    assert (on_a_host.hung, len(hub.sent_to("/ann/.*check$"))) == (stops, 1 if stops else 3)
    expected = [("ann", hung["verdict"]), *[("ann", "unknown")] * 2, *[("bob", "ok")] * 3]
    assert sorted(rows(sweep)) == sorted(expected)
    assert "c.GpuDoctor.timeout" in said(sweep["limits"])


def test_a_kernel_that_ends_is_not_taken_for_a_missing_extension(hub):
    hub.overrides["check$"] = lambda request: Reply(status=404)
    assert "ended" in swept(hub)["groups"][0]["title"]
    hub.overrides["gpudoctor/kernels$"] = hub.overrides["check$"]
    assert "not installed" in swept(hub)["groups"][0]["title"]
    assert hub.sent_to("channels") == []
    assert "WebSocket" in swept(hub, probe_idle=True)["groups"][0]["title"]


@pytest.mark.parametrize("form", ["--json", "--markdown", "--html", "--verbose"])
def test_no_output_holds_the_token_escapes_or_markup(hub, form, tmp_path):
    nasty = f"{TOKEN}\x1b[2J<img src=x>"
    hub.users, hub.kernels = [hub.user(nasty, nasty)], [TOKEN]
    hub.identity = {**hub.identity, "scopes": [*SCOPES, nasty]}
    hub.report |= {"verdict": "unknown", "summary": nasty}
    hub.report["target"]["launcher"] = nasty
    done = kernels.doctor(["hub", hub.url, form], ENV, tmp_path)
    assert (done.stderr, "2J" in done.stdout) == ("", True)
    assert [text for text in (TOKEN[:8], "\x1b") if text in done.stdout] == []
    assert form in ("--json", "--verbose") or "<img" not in done.stdout.replace("\\<", "")


def test_an_interrupt_prints_what_is_done(hub):
    hub.users.append(hub.user("slow"))
    hub.overrides["/slow/"] = lambda request: hub.stopping.wait() and b""
    command = [sys.executable, "-m", "jupyter_gpu_doctor", "hub", hub.url, "--json"]
    command += ["--concurrency=1", "--timeout=9999"]
    with subprocess.Popen(command, env=ENV, stdout=subprocess.PIPE) as doctor:
        wait_until(lambda: hub.sent_to("/slow/"))
        doctor.send_signal(signal.SIGTERM)
        sweep = json.loads(doctor.communicate(timeout=120)[0])
    assert (doctor.returncode, rows(sweep), sweep["complete"]) == (130, [("ann", "ok")], False)


def test_an_interrupt_revokes_the_tokens_that_are_out(hub):
    populate(hub, 3)
    hub.identity = {"kind": "user", "name": "boss", "scopes": [*SCOPES, "tokens"]}
    hub.overrides["boss/tokens"] = lambda request: Reply({"id": "a1", "token": "narrow"}, 201)
    hub.overrides["^/user/"] = lambda request: hub.stopping.wait() and b""
    command = [sys.executable, "-m", "jupyter_gpu_doctor", "hub", hub.url, "--timeout=9999"]
    with subprocess.Popen(command, env=ENV, stdout=subprocess.DEVNULL) as doctor:
        wait_until(lambda: len(hub.sent_to("^/user/")) == 3)
        doctor.send_signal(signal.SIGTERM)
    assert [request.method for request in hub.sent_to("tokens/a1")] == ["DELETE"] * 3


def test_from_a_notebook(hub, box):
    box.env |= ENV
    with box.kernel() as kernel:
        got = kernel.outputs(f"%gpudoctor hub {hub.url}")
        assert "on this hub can use a GPU" in got["shown"][0]["text/html"]
        assert kernel.run("import asyncio; await asyncio.sleep(0); print(1)") == "1"
