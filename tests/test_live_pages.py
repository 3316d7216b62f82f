"""The dashboard while things change under it, or fail."""

import json
import random
import re

import pytest
import requests
from playwright.sync_api import expect

from browsing import audit_in, unlock, visiting
from crowd import crowded_ledger, serving_ledger
from fedledger import Federation, Key
from node.chain.records import Event
from node.storage.home import Home
from p2p.cid import Cid
from proxies import nginx, rpc_provider
from support import TINY_TASK, anvil, give_coins, serving, web3_at, write_task


def test_behind_tls_through_an_outage_a_reorg_and_a_servers_death(browser, tmp_path):
    outage, owner = [], Key.generate()
    with (
        anvil() as chain,
        rpc_provider(chain, lambda _, answer: None if outage else answer) as provider,
    ):
        give_coins(chain, owner.address)
        task, node = write_task(tmp_path / "task", TINY_TASK), web3_at(chain).provider
        federation = Federation.create(task, tmp_path / "owner", rpc=provider, key=owner)

        def admit(name):
            direct = Federation.open(tmp_path / "owner", rpc=chain)
            direct.admit(owner, Key.generate().card, tmp_path / name, name=name, weight=1)

        with (
            serving(tmp_path / "owner") as server,
            nginx(tmp_path, server.url) as (url, certificate),
            visiting(browser, url, requests_fail=True) as (page, show),
            requests.get(f"{url}/v1/events", stream=True, verify=certificate, timeout=60) as stream,
        ):
            lines, names = stream.iter_lines(1, decode_unicode=True), page.locator("tbody bdi")
            status = page.locator("#connection")
            for tab in [page.context.new_page() for _ in range(6)]:
                tab.goto(f"{url}/#/proposals")
                expect(tab.locator("#connection")).to_have_text("live")
            show("members")
            snapshot = node.make_request("evm_snapshot", [])["result"]
            admit("first")
            expect(names).to_have_text(["first"])
            news = next(line for line in lines if line.startswith("data:"))
            assert json.loads(news[5:])["name"] == "Admitted"

            outage.append(True)
            expect(status).to_contain_text("chain unreachable; as of block")
            node.make_request("evm_revert", [snapshot])
            admit("second")
            node.make_request("evm_mine", [])
            expect(names).to_have_text(["first"])
            outage.clear()
            expect(names).to_have_text(["second"])
            expect(status).to_have_text("live")
            assert next(line for line in lines if line.startswith("event:")) == "event: reorg"

            show("models")
            card = audit_in(page)
            expect(card).to_contain_text(f"the federation at {federation.address}")
            server.process.kill()
            expect(status).to_contain_text("server unreachable")
            expect(audit_in(page)).to_contain_text("There is no verdict. The server, or a proxy")
            expect(card).not_to_contain_text("Verified")


def test_updates_lose_no_click_text_selection_or_focus(browser, tmp_path):
    ledger, rng = crowded_ledger([f"peer-{n}" for n in range(12)], rounds=3), random.Random(0)

    def reorder(page):
        """Makes someone the best paid, and waits for the page to show it."""
        member = rng.choice([one for one in ledger.members if one.rewards < best()])
        fields = {"member": member.id, "amount": 2 * best()}
        ledger.apply(Event("Compensated", fields, 1, 0, "0x1"))
        page.evaluate("dispatchEvent(new Event('refresh'))")
        expect(page.locator("tbody bdi").first).to_have_text(member.name)

    def best():
        return max(one.rewards for one in ledger.members)

    with serving_ledger(ledger, tmp_path) as url, visiting(browser, url) as (page, show):
        show("members")
        page.get_by_label("Find").fill("half a wo")
        reorder(page)
        expect(page.get_by_label("Find")).to_have_value("half a wo")
        for control in (page.get_by_label("Sort by"), page.locator("tbody a", has_text="peer-7")):
            control.focus()
            for _ in range(4):
                reorder(page)
                expect(control).to_be_focused()
        page.locator("tbody bdi", has_text="peer-5").select_text()
        for _ in range(8):
            reorder(page)
            assert page.evaluate("String(getSelection())") == "peer-5"

        page.evaluate("setInterval(() => dispatchEvent(new Event('refresh')), 150)")
        for member in ledger.members[:5]:
            page.locator("tbody a", has_text=re.compile(f"^{member.name}$")).hover()
            page.mouse.down()
            ledger.apply(
                Event("Compensated", {"member": 11 - member.id, "amount": 2 * best()}, 1, 0, "0x1")
            )
            page.wait_for_timeout(300)
            page.mouse.up()
            expect(page.locator("h1")).to_have_text(member.name)
            page.go_back()
        show("models")
        page.locator("#token").fill("pasted")
        page.wait_for_timeout(500)
        expect(page.locator("#token")).to_have_value("pasted")


def test_bad_links_and_a_wrong_token_are_refused_in_plain_words(browser, served):
    refusals = {
        "nowhere": "There is no such page",
        "members/peer-1": "There is no such page",
        "members/..": "There is no such page",
        "rounds/-1": "There is no such page",
        "rounds/99": "There is no round 99; 10 have begun.",
        f"members/0x{'1' * 40}": "is not a member of this federation",
        f"models/bafyrei{'a' * 52}": "is not a model of this federation",
    }
    first = served.get("/v1/peers").json()[0]["address"]
    with visiting(browser, served.url, requests_fail=True) as (page, show):
        main = page.locator("main")
        for path, words in refusals.items():
            show(path, exists=False)
            expect(main).to_contain_text(words)
        for path, rows in (("members?page=7&sort=x", 8), ("rounds?page=99999999999999999999", 10)):
            show(path)
            expect(page.locator("tbody tr")).to_have_count(rows)
            expect(main).not_to_contain_text("Page ")
        show(f"members/{first}?round=x&until=-3")
        expect(page.locator("details")).to_have_count(10)
        show(f"members/{first}?round=11")
        expect(main).to_contain_text("Round 11 has not settled")
        show("models")
        for wrong in ("guess", "pässwörd 🔑"):
            unlock(page, wrong)
            expect(page.get_by_role("alert").last).to_have_text("That is not this server's token.")
            expect(page.locator("#download")).to_have_count(0)
        unlock(page, f" {served.secret} ")
        expect(page.locator("#download")).to_be_visible()


def test_a_verdict_is_never_older_than_its_request(browser, run_copy):
    with serving(run_copy) as server, visiting(browser, server.url) as (page, show):
        show("models")
        expect(audit_in(page)).to_contain_text("Verified in part")
        altered, *absent = (one["model"] for one in server.get("/v1/rounds").json()[::-1])
        blocks = Home(run_copy).blocks
        blocks.path(Cid.parse(altered)).write_bytes(b"altered")
        for cid in absent:
            blocks.path(Cid.parse(cid)).unlink()
        card = audit_in(page)
        expect(card).to_contain_text("the record does not hold up")
        expect(card.locator("li").first).to_contain_text(altered)
        assert str(run_copy) not in card.inner_text()
        show(f"models/{absent[0]}")
        expect(card).not_to_contain_text("record does not")


def test_a_phone_shows_everything_and_a_round_opens_in_place(browser, served):
    first = served.get("/v1/peers").json()[0]["address"]
    beyond = "cells => cells.filter((one) => one.getBoundingClientRect().right > 360).length"
    with visiting(browser, served.url, 360) as (page, show):
        for path in ("members", "rounds", "rounds/2", "models", f"members/{first}?round=10"):
            show(path)
            assert page.locator("td, summary > *, .formula").evaluate_all(beyond) == 0
        card = page.locator("details", has_text="Round 3")
        card.locator("summary").click()
        expect(card.locator(".cause")).to_be_in_viewport()


@pytest.mark.parametrize("names", ["W" * 64, "University Hospital of Place {}"])
def test_the_ring_names_44_members_without_overlap(browser, tmp_path, names):
    ledger = crowded_ledger([names.format(n) for n in range(44)], rounds=1)
    # A label is clear if it is what lies on top at both of its ends.
    are_clear = """labels => labels.map((label) => [0, label.getNumberOfChars() - 1].every((at) => {
        const { x, y, width, height } = label.getExtentOfChar(at);
        const point = new DOMPoint(x + width / 2, y + height / 2).matrixTransform(label.getScreenCTM());
        return document.elementsFromPoint(point.x, point.y).filter((one) => one.matches("text")).length === 1;
    }))"""  # noqa: E501
    with serving_ledger(ledger, tmp_path) as url, visiting(browser, url) as (page, show):
        show("overlay")
        labels = page.locator(".ring text")
        assert labels.evaluate_all(are_clear) == [True] * 44
        assert len(set(labels.all_text_contents())) == len({one.name for one in ledger.members})
        by_name = requests.get(f"{url}/v1/peers?sort=name").json()
        assert [one["address"] for one in by_name] == [one.address for one in ledger.members]
