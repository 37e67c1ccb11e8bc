"""The page, in real Chromium."""

import pytest
from playwright.sync_api import expect

from support.model_server import Gate, Reply, Tokens, call
from support.processes import ShellGate, alive


def type_in(page, text, key="Enter"):
    page.get_by_label("Message", exact=True).fill(text)
    page.get_by_label("Message", exact=True).press(key)


def sees(page, text):
    expect(page.locator("main")).to_contain_text(text)


def click(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def test_a_reply_streams_as_markdown_and_a_steer_cuts_it(page, model):
    """T1"""
    model.script += [Reply("Some **bold** text, and ", Gate()), Reply("Steered.", Tokens(12_000, 10))]
    type_in(page, "the task")
    expect(page.locator("#page strong")).to_have_text("bold")
    page.get_by_label("Message", exact=True).fill("change of plan")
    click(page, "Steer")
    sees(page, "Steered.")
    assert model.requests[0].hung_up.is_set() and model.requests[1].last_user_text.endswith("change of plan")
    expect(page.locator("#sessions")).to_contain_text("the task")
    expect(page.locator("#usage")).to_contain_text("12")


def test_the_queue_can_be_edited_and_a_stop_parks_it(page, model, folder):
    """S6, M3"""
    gate = ShellGate(folder)
    model.script += [call("bash", command=f"echo LIVE-$((6*7)); {gate.hold}")]
    type_in(page, "go")
    shell = gate.wait()
    sees(page, "LIVE-42")
    for text in ("keep me", "drop me"):
        type_in(page, text, "Alt+Enter")
    rows = page.locator("#queue li")
    expect(rows).to_have_count(2)
    click(rows.last, "Withdraw")
    click(rows.first, "Edit")
    page.keyboard.type(", edited\n")
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("keep me, edited")

    click(page, "Stop")
    expect(rows.get_by_text("parked")).to_be_visible()
    sees(page, "Stopped")
    assert not alive(shell)
    click(page, "Resume")
    request = model.wait_for_request(lambda request: request.count("keep me, edited"))
    assert not request.count("drop me")


def test_esc_closes_the_side_question_and_then_stops(page, model):
    """Q3"""
    model.script += [Reply("MAIN ", Gate()), Reply("SIDE ", Gate())]
    type_in(page, "go")
    sees(page, "MAIN")
    type_in(page, "how far?", "Control+Enter")
    expect(page.locator("#question")).to_contain_text("SIDE")
    page.keyboard.press("Escape")
    expect(page.locator("#question")).to_be_empty()
    assert model.requests[1].hung_up.wait(10) and not model.requests[0].hung_up.is_set()
    page.keyboard.press("Escape")
    sees(page, "Stopped")


def test_a_reload_in_mid_turn_loses_nothing(page, model):
    """O2"""
    gate = Gate()
    model.script += [Reply("FIRST-HALF ", gate, "SECOND-HALF"), Reply(Gate())]
    type_in(page, "go")
    sees(page, "FIRST-HALF")
    type_in(page, "queued note", "Alt+Enter")
    expect(page.locator("#queue")).to_contain_text("queued note")
    page.get_by_label("Message", exact=True).fill("half a draft")
    page.reload()
    sees(page, "FIRST-HALF")
    expect(page.locator("#queue")).to_contain_text("queued note")
    expect(page.get_by_label("Message", exact=True)).to_have_value("half a draft")
    gate.open()
    expect(page.locator("#transcript")).to_contain_text("FIRST-HALF SECOND-HALF")
    assert page.locator("#page").inner_text().count("FIRST-HALF") == 1


@pytest.mark.git
def test_only_its_button_answers_an_approval_and_undo_asks_first(visit, serve, model, folder):
    """A1"""
    page = visit(serve())
    model.script += [call("write_file", path="a.txt", content="fresh\n")] * 2
    type_in(page, "go")
    expect(page.locator("#approval")).to_contain_text("fresh")
    page.keyboard.type("y\n")
    assert model.wait_for_request(2).results[0].startswith("Not started") and not (folder / "a.txt").exists()
    sees(page, "not started")
    click(page, "Allow")
    sees(page, "ALL-DONE")
    assert (folder / "a.txt").exists()

    click(page.locator("header"), "Undo")
    expect(page.get_by_role("dialog")).to_contain_text("a.txt")
    click(page.get_by_role("dialog"), "Undo")
    expect(page.locator("#transcript")).not_to_contain_text("ALL-DONE")
    expect(page.get_by_label("Message", exact=True)).to_have_value("go")
    assert not (folder / "a.txt").exists()


def test_a_subagent_can_be_opened_and_steered_alone(page, model):
    def script(request):
        if request.texts("user")[0] == "go":
            return None if request.results else call("sub_agent", prompt="dig")
        return "GOLD" if request.count("deeper") else Reply("digging ", Gate())

    model.script = script
    type_in(page, "go")
    page.locator("#jobs").get_by_role("link", name="Open").click()
    expect(page.locator("#parent")).to_be_visible()
    sees(page, "digging")
    type_in(page, "deeper")
    assert model.wait_for_request(lambda request: request.results).results == ["GOLD"]


def test_text_stays_text_and_nothing_is_loaded_from_elsewhere(page, model):
    """A3"""
    evil = f'<img src=x onerror="window.hit=1"><script>window.hit=1</script> ![i]({model.url}/i.png)'
    model.script += [Reply(f"{evil} [link](javascript:window.hit=1)", call("bash", command=f"echo '{evil}'"))]
    type_in(page, evil)
    sees(page, "ALL-DONE")
    assert page.evaluate("window.hit") is None and not model.lookups.count("/i.png")
    assert not page.locator("#transcript :is(img, script, a[href^=javascript]), #sessions img").count()
    assert page.locator("#transcript").text_content().count("<script>") >= 3


def test_a_run_in_another_process_can_be_steered(visit, server, model, elsewhere):
    model.script += [Reply("FROM-AFAR ", Gate())]
    elsewhere.write({"type": "send", "text": "started elsewhere"})
    page = visit(server)
    page.get_by_role("link", name="started elsewhere").click()
    sees(page, "FROM-AFAR")
    type_in(page, "from the browser")
    assert elsewhere.event("turn_ended")["text"] == "ALL-DONE"


def test_without_the_token_it_asks_for_one(visit, server, session):
    session.run("a stored task")
    page = visit(server, token=False)
    page.get_by_label("Token", exact=True).fill(server.token)
    page.keyboard.press("Enter")
    expect(page.locator("#sessions")).to_contain_text("a stored task")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone(visit, server, model, scheme):
    model.script += [Reply(f"{'word' * 100}\n\n```\n{'code ' * 100}\n```\n\nHELD ", Gate())]
    page = visit(server, viewport={"width": 360, "height": 640}, color_scheme=scheme)
    type_in(page, "go")
    sees(page, "HELD")
    page.get_by_label("Message", exact=True).fill("a steer")
    for name in ("Steer", "Queue", "Side question", "Stop"):
        expect(page.get_by_role("button", name=name, exact=True)).to_be_in_viewport(ratio=1)
    assert page.evaluate("scroller.scrollWidth <= 360 && document.documentElement.scrollWidth <= 360")
    red = page.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (red < 128) == (scheme == "dark")
