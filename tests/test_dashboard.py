"""The dashboard, /docs and the audit's report in headless Chromium."""

import http.server
import re
import threading

import pytest
from playwright.sync_api import expect

from browsing import visiting
from crowd import crowded_ledger, serving_ledger
from fedledger import Federation, Key
from node.audit.card import card_of
from node.audit.page import write_page
from node.audit.report import Report
from node.storage.charter import Charter
from node.storage.home import Home
from node.views import provenance_of
from p2p.cid import Cid
from support import (
    FEDLEDGER,
    TINY_TASK,
    eventually,
    free_port,
    is_listening,
    running,
    serving,
    write_task,
)

HOSTILE_NAMES = [
    "<img src=x onerror=window.hacked=1>",
    '<a href="/x">a</a>',
    "<b>%{x}</b>",
    "\u202e</script><script>window.hacked=1</script>",
    "W" * 64,
]


def tokens(units):
    return f"{int(units) / 10**18:,.2f}"


def test_a_finished_run_shows_what_rest_says(browser, served):
    peer, view = served.get("/v1/peers").json()[2], served.get("/v1/federation").json()
    (step,) = served.get(f"/v1/peers/{peer['address']}/updates?from_round=2&to_round=2").json()
    with visiting(browser, served.url) as (page, show):
        main = page.locator("main")
        show("")
        expect(main).to_contain_text(tokens(view["budget"]))
        curve = page.locator("[aria-label^=Accuracy]").evaluate("chart => chart.data[0].y")
        assert curve == [point["accuracy"] for point in served.get("/v1/curve").json()["rounds"]]
        show("members")
        expect(page.locator(".scatterlayer .trace")).to_have_count(2 * 8)
        show(f"members/{peer['address'].lower()}?round=2")
        steps = page.locator(".steps > li")
        titles = ["Scores", "Median", "Weight", "Reputation", "Contribution", "Claim", "Payout"]
        assert [text.partition(".")[0] for text in steps.all_inner_texts()] == titles
        expect(steps.nth(1)).to_contain_text(f"{step['median']['shared']:,}")
        expect(steps.last).to_contain_text(tokens(step["reward"]))
        show("rounds/2")
        cells = page.locator("[aria-label^=Each]").evaluate("chart => chart.data[0].z")
        assert sorted(cells[2]) == sorted(score["shared"] for score in step["scores"].values())
        expect(main).to_contain_text("Submitted")
        show("overlay")
        expect(page.get_by_role("region", name="Links")).to_contain_text(re.compile(r"\d kB"))
        page.goto(f"{served.url}/docs")
        expect(page.locator(".opblock-summary-path", has_text="/v1/rounds").first).to_be_visible()


def test_by_keyboard_alone_on_a_narrow_dark_screen(browser, served, default_run):
    with visiting(browser, served.url, 360, "dark") as (page, show):

        def reach(text):
            for _ in range(40):
                page.keyboard.press("Tab")
                if (
                    page.evaluate("document.activeElement.id || document.activeElement.text")
                    == text
                ):
                    return
            pytest.fail(f"Tab does not reach {text}")

        def background():
            return page.evaluate("getComputedStyle(document.body).backgroundColor")

        show("")
        assert background() == "rgb(15, 19, 24)"
        reach("Provenance")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("The model of round 10")
        reach("token")
        page.keyboard.type(served.secret + "\n")
        expect(page.locator("#download")).to_be_focused()
        with page.expect_download() as download:
            page.keyboard.press("Enter")
        found = Federation.open(default_run).audit(download.value.path(), scores=False)
        assert found.model.round == 10
        reach("audit")
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text("10 models are, bit for bit")
        expect(page.locator("main")).to_contain_text("but the scores were not checked")
        expect(page.locator("#audit")).to_be_focused()
        page.locator("#theme").press("Enter")
        assert background() == "rgb(245, 246, 248)"
        for path in ("members", "rounds", "rounds/1", "overlay"):
            show(path)


def test_it_follows_a_running_devnet_and_says_whom_it_waits_for(browser, tmp_path):
    gate, port = tmp_path / "go", free_port()
    waiting = f"""
def build_optimizer(parameters):
    import os, time
    while not os.path.exists({str(gate)!r}):
        time.sleep(0.05)
    return torch.optim.SGD(parameters, lr=0.1)
"""
    task = write_task(tmp_path / "task", TINY_TASK + waiting)
    options = ("--task", task, "--peers", 4, "--rounds", 2, "--dir", tmp_path / "run")
    with running(FEDLEDGER, "devnet", *options, "--serve", "--port", port):
        eventually(lambda: is_listening(port))
        with visiting(browser, f"http://127.0.0.1:{port}") as (page, show):
            show("")
            expect(page.locator("main")).to_contain_text(
                "Waiting forpeer-0, peer-1, peer-2, peer-3"
            )
            gate.touch()
            expect(page.locator("main")).to_contain_text("ended: rounds done")
            expect(
                page.locator("[aria-label^=Accuracy] .trace").first.locator(".point")
            ).to_have_count(2)


def test_proposals_are_listed_with_their_votes(browser, run_copy):
    federation, keys = Federation.open(run_copy), run_copy / "keys"
    federation.propose(Key.load(keys / "owner.json"), "weight", "peer-2", 7)
    federation.vote(Key.load(keys / "peer-1.json"), 0)
    with serving(run_copy) as server, visiting(browser, server.url) as (page, show):
        show("proposals")
        cells = page.get_by_role("row").nth(1).locator("td, th")
        expect(cells).to_contain_text(["0", "weight of peer-2", "open", "peer-1", "nobody"])


def test_a_thousand_members_some_with_hostile_names(browser, tmp_path):
    names = [*HOSTILE_NAMES, *(f"site {number}" for number in range(995))]
    ledger = crowded_ledger(names, rounds=2)
    first = ledger.members[0].address
    with serving_ledger(ledger, tmp_path) as url, visiting(browser, url, 400) as (page, show):
        paths = ("", "members?sort=admission", f"members/{first}", "rounds/3", "overlay", "models")
        for path in (*paths, "rounds/2"):
            show(path)
            assert (
                page.locator("main img, main b, main script, main svg a, main tspan[style]").count()
                == 0
            )
            assert page.locator("main *").count() < 5 * len(names)
        labels = page.locator(".ytick text").all_text_contents()
        assert {HOSTILE_NAMES[1], HOSTILE_NAMES[2]} <= set(labels)
        show("")
        expect(page.locator("main")).to_contain_text("in 2 rounds")
        show("members?sort=admission")
        assert page.locator("tbody bdi").all_text_contents()[:5] == HOSTILE_NAMES
        expect(page.locator("main")).to_contain_text("Page 1 of 40")
        page.get_by_label("Find").fill("site 994")
        page.keyboard.press("Enter")
        expect(page.locator("tbody bdi")).to_have_text(["site 994"])
        assert page.evaluate("window.hacked") is None


def test_the_audits_report_stands_alone_and_keeps_names_as_text(browser, tmp_path, default_run):
    ledger = crowded_ledger(HOSTILE_NAMES * 3, rounds=1)
    report = Report(chain_id=1, contract=ledger.address, head_block=1, head_hash="0x1")
    report.model = provenance_of(ledger, ledger.model)
    charter = Charter.decode(
        Home(default_run).blocks.get(Cid.parse(Federation.open(default_run).status().charter))
    )
    report.card = card_of(ledger, charter, ledger.model, 18, None)
    report.add("discrepancy", HOSTILE_NAMES[0], 1)
    write_page(report, tmp_path / "report.html")
    with visiting(browser, (tmp_path / "report.html").as_uri(), 400) as (page, _):
        page.goto((tmp_path / "report.html").as_uri())
        expect(page.locator(".verdict")).to_contain_text("does not hold up")
        assert page.locator("bdi").all_text_contents() == [
            c.name for c in report.model.contributors
        ]
        assert page.locator("img, script, a, link").count() == 0


def test_a_page_of_another_origin_can_read_nothing_even_with_the_token(browser, served):
    model = served.get("/v1/federation").json()["model"]
    attempt = """([url, headers]) => fetch(url, {headers}).then(() => "read", () => "blocked")"""
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page, outcomes = browser.new_page(), []
        for origin in (f"http://127.0.0.1:{other.server_port}/", f"{served.url}/healthz"):
            page.goto(origin)
            for path, headers in ((f"/v1/models/{model}/file", served.token), ("/v1/curve", {})):
                outcomes.append(page.evaluate(attempt, [served.url + path, headers]))
        page.close()
        other.shutdown()
    assert outcomes == ["blocked", "blocked", "read", "read"]
