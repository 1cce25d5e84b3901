"""The console's sessions, which all `serve` processes share."""

import re
from pathlib import Path

import httpx
import redis
from servers import Server
from support import HAM, ROOT, Site

from smsfilter.store.processes.sessions import is_signed_in, replace_session

TOKEN = "teach-token"
FROM_A_PAGE = {"sec-fetch-site": "same-origin"}


def sign_in(http):
    http.cookies.clear()
    answer = http.post("/sign-in", data={"token": TOKEN, "name": "Ann"}, headers=FROM_A_PAGE)
    assert answer.status_code == 303
    return answer.headers["set-cookie"].partition(";")[0]


def status(http, cookie):
    url = http.base_url.join("/messages")
    return httpx.get(url, headers={"cookie": cookie}, trust_env=False).status_code


def test_signing_out_ends_that_session_on_every_server(site):
    site.client.send(HAM)
    site.drain()
    one, other = site.serve(teach_token=TOKEN), site.serve(teach_token=TOKEN)
    colleagues, mine = sign_in(other), sign_in(one)
    assert [status(http, mine) for http in (one, other)] == [200, 200]
    assert mine.partition("=")[2] not in repr(site.redis.hgetall("{sms}:console:sessions"))

    one.post("/sign-out", headers=FROM_A_PAGE)
    assert [status(http, mine) for http in (one, other)] == [401, 401]
    assert status(one, colleagues) == 200
    assert status(site.serve(teach_token="a-new-token"), colleagues) == 401


def test_the_producers_acl_can_sign_in_erase_and_sign_out_at_maxmemory(tmp_path, cleanup):
    acl = (ROOT / "config" / "users.acl").read_text()
    Path("users.acl").write_text(f"{acl}user admin on >admin ~* &* +@all\n")
    server = cleanup.enter_context(Server(tmp_path / "redis", "--aclfile", tmp_path / "users.acl"))
    admin = redis.Redis("127.0.0.1", server.port, username="admin", password="admin")
    password = re.search(r"user producer on >(\S+)", acl)[1]
    site = Site(server.url.replace("//", f"//producer:{password}@"), admin, tmp_path, cleanup)
    http = site.serve(teach_token=TOKEN)
    admin.config_set("maxmemory", 1)

    cookie = sign_in(http)
    http.post("/erase", data={"number": "+447700900123", "confirmed": "yes"}, headers=FROM_A_PAGE)
    assert re.search(r"Queued.*apart from these: No worker answered", http.get("/data").text)
    assert site.client.policy.history()[0].by == "Ann (the console, from 127.0.0.1)"
    assert status(http, cookie) == 200
    http.post("/sign-out", headers=FROM_A_PAGE)
    assert status(http, cookie) == 401


def test_sessions_expire_and_are_bounded(site):
    store = site.store()
    replace_session(store, old="", new="expired", lasts_ms=-1, most=3)
    assert not is_signed_in(store, "expired")
    for n in range(5):
        replace_session(store, old="", new=f"s{n}", lasts_ms=60_000 + n, most=3)
    assert sorted(site.redis.hkeys(store.keys.sessions)) == ["s2", "s3", "s4"]
    assert site.redis.ttl(store.keys.sessions) == -1
