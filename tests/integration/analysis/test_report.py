"""The report, opened in headless Chromium, where one is on PATH."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

import jitmem
from jitmem.runs.rollouts import read_rollouts
from tests.support.helpers import cli, evaluate, rows
from tests.support.rollouts import rollout, store_training
from tests.support.server import completion, prompt_of, role_of
from tests.support.stored import HOSTILE, store

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")]
NARROW = {"width": 360, "height": 700}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-smooth-scrolling"])


@pytest.fixture
def page(browser):
    """A tab, which must meet no error and ask for nothing but files."""
    tab, troubles = browser.new_page(), []
    tab.on("pageerror", lambda error: troubles.append(error))
    tab.on("console", lambda message: troubles.append(message.text))
    tab.on("request", lambda request: request.url.startswith("file:") or troubles.append(request.url))
    yield tab
    tab.close()
    assert not troubles


def write_report(output, *runs):
    done = cli("report", *runs, "--output", output)
    assert done.exit_code == 0, done.output
    return Path(output).resolve().as_uri()


def drawn(page):
    page.locator("main[aria-busy=false]").wait_for()
    return page


def load(page, url):
    """From nothing, as someone does who was sent the link."""
    page.goto("about:blank")
    page.goto(url)
    return drawn(page)


@pytest.fixture
def open_report(page):
    return lambda *runs: load(page, write_report("report.html", *runs))


@pytest.fixture(scope="module")
def quiz_report(tmp_path_factory):
    """Three runs of 24 tasks under 2 seeds, whose judge admits everything, and a training run."""
    folder = tmp_path_factory.mktemp("quiz")
    store(folder / "none", [{0, 1}] * 2, "memory.method=none", count=24)
    store(folder / "raw", [{0, 2, 4}] * 2, "memory.method=rag", count=24)
    store(folder / "ours", [set(range(18))] * 2, count=24)
    rewards = {0: [0.5, 1, None, 0], 1: [1, 1, 1, 1], 2: [0, 0.25, 0, 0]}
    rollouts = [
        rollout("step", step, group, reward, f"hint {step}.{group}.{place}")
        for step in (1, 2)
        for group in rewards
        for place, reward in enumerate(rewards[group])
    ]
    for step, of_tasks in {0: [1, 0], 2: [0, 1]}.items():
        rollouts += [
            rollout("validation", step, task, reward, f"tip {step}.{task}")
            for task, reward in enumerate(of_tasks)
        ]
    metrics = [{"kind": "step", "step": step, "score": score} for step, score in ((1, 0.71), (2, 0.74))]
    store_training(folder / "curator", rollouts, metrics)
    return write_report(
        folder / "report.html", *(folder / name for name in ("none", "raw", "ours", "curator"))
    )


@pytest.fixture
def quiz(page, quiz_report):
    return load(page, quiz_report)


def control(page, name):
    return page.locator(f"[name={name}]")


def choose(page, **values):
    for name, value in values.items():
        field = control(page, name)
        if field.evaluate("field => field.tagName") == "SELECT":
            field.select_option(value)
        else:
            field.press_sequentially(value)
    drawn(page)


def view_of(page):
    """All that a reader sees: the controls, the text, the selected rows and what is unfolded."""
    return drawn(page).evaluate(
        """() => ({
            controls: [...document.querySelectorAll("select, input")].map((field) => field.value),
            selected: [...document.querySelectorAll("[aria-current]")].map((row) => row.dataset.key),
            text: document.querySelector("main").innerText,
        })"""
    )


def episode_of(result, seed, task_id):
    return next(row for row in result.episodes if (row["seed"], row["task_id"]) == (seed, task_id))


def test_each_figure_leads_to_the_episodes_behind_it(open_report, settings, server):
    def gives_up_on_some(body):
        task = re.search("Your task: (.*)", prompt_of(body))
        return completion("No.") if task and len(task[1]) % 2 else None

    ours = evaluate(*settings, "out=ours")
    server.script = gives_up_on_some
    none = evaluate(*settings, "memory.method=none", "out=none")
    page, figures = open_report("none", "ours"), jitmem.compare(none, ours).rows[1]
    judge = ours.summary["judge"]
    counts = {
        "success": figures["success_rate"] * 24,
        "won": figures["won"] * 2,
        "lost": figures["lost"] * 2,
        "always": figures["every_seed"] * 24,
        "rightly-admitted": judge["admitted"] - judge["wrongly_admitted"],
    }
    assert counts["won"] != counts["lost"]
    for outcome, count in counts.items():
        page.locator(f"td a[href='#run=1&outcome={outcome}']").first.click()
        expect(page.locator("#count")).to_contain_text(
            f"of {round(count)} episodes" if count else "No episode"
        )
    page.locator("svg a[href='#run=1&from=8&to=12'] circle").click()
    expect(page.locator("#count")).to_contain_text("of 8 episodes, among tasks 9 to 12")

    row = next(row for row in reversed(ours.episodes) if row["retrieved"])
    page.get_by_role("button", name="Clear filters").click()
    choose(page, seed=str(row["seed"]))
    control(page, "text").fill(row["task_id"])
    left, right = page.locator("article").nth(0), page.locator("article").nth(1)
    expect(left.locator(".briefing")).to_have_text(row["payload"])
    twin = episode_of(none, row["seed"], row["task_id"])
    for article, episode in ((left, row), (right, twin)):
        expect(article.locator("> .steps .action")).to_have_text(
            [step["action"] for step in episode["steps"]]
        )
    expect(left.locator(".verdict")).to_contain_text(row["verdict"]["reason"])
    source = episode_of(ours, row["seed"], row["retrieved"][0])
    expect(left.locator(".memory").first.locator(".action")).to_have_text(
        [step["action"] for step in source["steps"]]
    )
    page.set_viewport_size(NARROW)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_hostile_text_stays_text(open_report):
    hostile = {"text": HOSTILE, "kinds": (HOSTILE, '"><b>')}
    store("<i>none", [{0}], "memory.method=none", **hostile), store("{{ours}}", [{1}], **hostile)
    fields = {"terms": {HOSTILE: 1}, "mix": HOSTILE, "retrieved": (HOSTILE,), "error": HOSTILE}
    rollouts = [rollout(phase, 1, 0, 1, HOSTILE, HOSTILE, **fields) for phase in ("step", "validation")]
    metrics = [{"kind": "step", "step": 1, "score": 1, "terms": {HOSTILE: 1}, "metrics": {HOSTILE: 1}}]
    store_training("<b>curator", rollouts, metrics)
    page = open_report(".")
    page.locator("#list tbody tr").last.click()
    for part in (".briefing", "> .steps .action", ".memory summary"):
        expect(page.locator("article").first.locator(part).first).to_contain_text(HOSTILE)
    for part in (".notes", "#groups-1 .briefing", "#groups-1 .terms", "#validation-1 .task"):
        expect(page.locator(part)).to_contain_text(HOSTILE)
    page.get_by_label("Terms of the reward").hover()
    expect(page.locator(".tip:visible")).to_contain_text(HOSTILE)
    choose(page, text="<img src=x")
    expect(page.locator("mark").first).to_have_text("<img src=x")
    assert page.evaluate("window.hit") is None
    assert page.locator("img, b, td > i:not(.key)").count() == 0


@pytest.mark.parametrize("value", [HOSTILE, "__proto__", "-1"])
def test_a_link_with_values_that_the_report_lacks_shows_the_defaults(quiz, quiz_report, value):
    usual = view_of(quiz)
    names = ["run", "beside", "outcome", "kind", "seed", "within", "from", "to", "episode", "open", "at"]
    names += ["t1.step", "t1.groups", "t1.group", "t1.trend", "t1.task"]
    assert view_of(load(quiz, f"{quiz_report}#{urlencode(dict.fromkeys(names, value))}")) == usual


def test_a_search_in_the_url_stays_text(page, quiz_report):
    load(page, f"{quiz_report}#{urlencode({'text': HOSTILE, 't1.find': '(['})}")
    expect(control(page, "text")).to_have_value(HOSTILE)
    expect(page.locator("#count")).to_have_text("No episode matches.")
    assert page.evaluate("window.hit") is None


def test_five_thousand_episodes_put_only_a_page_of_them_in_the_document(open_report):
    store("big", [{0}], "memory.method=none", count=1)
    [row], summary = rows("big/episodes.jsonl"), json.loads(Path("big/summary.json").read_text())
    many = (
        row
        | {"task_id": str(number), "position": number, "task": f"task {number}", "opening": f"room {number}"}
        for number in range(5000)
    )
    Path("big/episodes.jsonl").write_text("".join(json.dumps(episode) + "\n" for episode in many))
    Path("big/summary.json").write_text(json.dumps(summary | {"scored": 5000}))
    page = open_report("big")
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#count")).to_have_text("11 to 20 of 5000 episodes")
    page.locator("input[name=text]").fill("task 4999")
    expect(page.locator("article")).to_contain_text("room 4999")
    assert page.evaluate("document.querySelectorAll('*').length") < 600
    assert page.evaluate("opened.size") == 2


def test_each_share_leads_to_the_episodes_behind_it(open_report, settings, server):
    server.script = lambda body: completion(None, "content_filter") if role_of(body) == "curator" else None
    evaluate(*settings, "seeds=0", "env.limit=6", "memory.store=all", "out=silent")
    page = open_report("silent")
    expect(page.locator(".notes")).to_contain_text("2 of 2 (100.0%) of the curator's briefings were empty")
    for outcome in ("refused", "empty_briefings"):
        page.locator(f"td a[href='#run=0&outcome={outcome}']").click()
        expect(page.locator("#list tbody tr")).to_have_count(2)
    expect(page.locator("#detail")).to_contain_text("A call of the curator was refused.")
    expect(page.locator("#detail")).to_contain_text("The curator was asked, and gave nothing.")


def test_the_keys_move_through_the_list(quiz):
    listed, detail = quiz.locator("#list tbody tr"), quiz.locator("#detail .task")
    listed.first.focus()
    for key, place in (("Tab", 1), ("ArrowDown", 2), ("ArrowDown", 3), ("ArrowUp", 2), ("Shift+Tab", 1)):
        quiz.keyboard.press(key)
        expect(listed.nth(place)).to_be_focused()
    quiz.keyboard.press("Enter")
    expect(detail).to_have_text(listed.nth(1).locator("td").first.inner_text())
    expect(listed.nth(1)).to_be_focused()
    for _ in range(9):
        quiz.keyboard.press("ArrowDown")
    expect(quiz.locator("#count")).to_have_text("11 to 20 of 48 episodes")
    expect(listed.first).to_be_focused()
    quiz.keyboard.press("ArrowUp")
    expect(quiz.locator("#count")).to_have_text("1 to 10 of 48 episodes")
    expect(listed.last).to_be_focused()


@pytest.mark.parametrize("part", ["#list tbody tr", "#groups-1 .list tbody tr", ".curves"])
def test_other_keys_are_left_to_the_browser(quiz, part):
    quiz.evaluate(
        """window.kept = [];
        addEventListener("keydown", (event) => event.defaultPrevented || kept.push(event.key))"""
    )
    quiz.locator(part).first.focus()
    before = quiz.evaluate("scrollY")
    quiz.keyboard.press("PageDown")
    for _ in range(100):
        if quiz.evaluate("scrollY") > before:
            break
        quiz.wait_for_timeout(50)
    assert quiz.evaluate("scrollY") > before
    for key in ("Control+f", "Home", "Tab"):
        quiz.keyboard.press(key)
    assert quiz.evaluate("kept") == ["PageDown", "Control", "f", "Home", "Tab"]


def test_a_copied_link_a_reload_back_and_forward_show_the_same_view(quiz):
    views = [view_of(quiz)]
    changes = {"beside": "1", "outcome": "won", "text": "advice", "to": "23"}
    changes |= {"step": "1", "groups": "differ", "trend": "rose"}
    for name, value in changes.items():
        choose(quiz, **{name: value})
        views.append(view_of(quiz))
    for part in ("#next", "#groups-1 .list tbody tr >> nth=1", "#list tbody tr >> nth=3"):
        quiz.locator(part).click()
        views.append(view_of(quiz))
    quiz.locator("#detail .memory summary").first.click()
    expect(quiz).to_have_url(re.compile("open="))
    views[-1], link = view_of(quiz), quiz.url
    assert len({json.dumps(view) for view in views}) == len(views)

    scrolled = quiz.evaluate("scrollY")
    quiz.reload()
    assert view_of(quiz) == views[-1]
    assert quiz.evaluate("scrollY") == scrolled
    for earlier in reversed(views[:-1]):
        quiz.go_back()
        assert view_of(quiz) == earlier
    quiz.go_forward()
    assert view_of(quiz) == views[1]
    assert view_of(load(quiz, link)) == views[-1]
    expect(quiz.locator("#detail .task")).to_be_in_viewport()


def test_a_figure_takes_the_focus_to_its_episodes_and_back_returns_it(quiz):
    choose(quiz, kind="odd", step="1")
    link = quiz.locator("td a[href='#run=1&outcome=won']")
    link.press("Enter")
    expect(quiz.locator("#count")).to_have_text("1 to 4 of 4 episodes")
    expect(quiz.locator("#episodes")).to_be_focused()
    quiz.keyboard.press("Tab")
    expect(control(quiz, "run")).to_be_focused()
    expect(control(quiz, "step")).to_have_value("1")
    quiz.go_back()
    expect(control(quiz, "kind")).to_have_value("odd")
    expect(link).to_be_focused()
    expect(link).to_be_in_viewport()
    quiz.get_by_role("link", name="Training").click()
    expect(quiz.locator("#training-1")).to_be_focused()
    expect(control(quiz, "kind")).to_have_value("odd")


def test_a_control_changes_nothing_but_itself(page, quiz_report):
    load(page, f"{quiz_report}#run=2&beside=1&from=4&to=8")
    choose(page, seed="1", run="0")
    expect(control(page, "beside")).to_have_value("1")
    expect(page.locator("#count")).to_have_text("1 to 4 of 4 episodes, among tasks 5 to 8 of each order")
    expect(control(page, "from")).to_have_value("5")
    choose(page, run="1")
    expect(control(page, "beside")).to_have_value("0")
    choose(page, beside="none", run="2")
    expect(page.locator("#detail article")).to_have_count(1)


def test_a_selected_episode_opens_on_screen(quiz):
    quiz.locator("#list tbody tr").last.click()
    expect(quiz.locator("#detail .task")).to_be_in_viewport()
    quiz.set_viewport_size(NARROW)
    row = quiz.locator("#list tbody tr").nth(1)
    row.press("Enter")
    expect(quiz.locator("#detail")).to_be_focused()
    expect(quiz.locator("#detail .briefing, #detail article").first).to_be_in_viewport()
    quiz.keyboard.press("Escape")
    expect(row).to_be_focused()
    expect(row).to_be_in_viewport()


def test_the_judges_mistakes_briefings_and_steps_can_be_found(quiz):
    count = quiz.locator("#count")
    choose(quiz, outcome="disagreed")
    expect(count).to_contain_text("of 12 episodes")
    choose(quiz, outcome="", text="ANSWERED")
    expect(count).to_contain_text("of 48 episodes")
    choose(quiz, within="briefing")
    expect(count).to_contain_text("No episode")
    control(quiz, "text").fill("advice")
    # The first batch of each seed met an empty bank, and had no briefing.
    expect(count).to_contain_text("of 44 episodes")
    expect(quiz.locator("#detail .briefing mark")).to_have_text("advice")


def test_every_point_can_be_reached_and_names_stay_in_view(quiz):
    covered = quiz.evaluate(
        """() => [...document.querySelectorAll("svg a circle")].filter((dot) => {
            dot.scrollIntoView({block: "center"});
            const { x, y, width, height } = dot.getBoundingClientRect();
            return document.elementFromPoint(x + width / 2, y + height / 2) !== dot;
        }).length"""
    )
    assert covered == 0
    quiz.locator("svg a[href='#run=2']").focus()
    expect(quiz.locator(".tip:visible")).to_contain_text("ours: 75.0%")
    quiz.set_viewport_size(NARROW)
    table = quiz.locator(".scroll").first
    table.scroll_into_view_if_needed()
    assert table.evaluate("table => { table.scrollLeft = 1000; return table.scrollLeft }") > 50
    expect(table.get_by_role("link", name="ours")).to_be_in_viewport(ratio=1)
    assert quiz.evaluate("document.documentElement.scrollWidth") == NARROW["width"]


def test_a_curve_gives_its_values_and_leads_to_a_steps_groups(quiz):
    curve, tip = quiz.get_by_label("Reward", exact=True), quiz.locator(".tip:visible div")
    expect(curve.locator(".x-tick")).to_have_text(["1", "2"])
    expect(curve.locator(".y-tick").first).to_have_text("0.71")
    curve.hover(position={"x": 340, "y": 80})
    expect(tip).to_have_text(["step 2", "each step: 0.74"])
    curve.press("ArrowLeft")
    expect(tip).to_have_text(["step 1", "each step: 0.71"])
    quiz.keyboard.press("Enter")
    groups = quiz.locator("#groups-1")
    expect(groups).to_be_focused()
    expect(groups.locator("article h3")).to_have_text(["Best", "Worst"])
    expect(groups.locator(".briefing")).to_have_text(["hint 1.0.1", "hint 1.0.3"])
    expect(groups.locator(".group tr").first.locator("td")).to_have_text(["1", "0.5", "0", "none"])
    choose(quiz, groups="tied")
    expect(groups.locator("article h3")).to_have_text(["One briefing", "Another"])
    choose(quiz, groups="", find="hint 1.2")
    expect(groups.locator(".task")).to_have_text("task 2")
    choose(quiz, trend="rose")
    expect(quiz.locator("#validation-1 .briefing")).to_have_text(["tip 0.1", "tip 2.1"])


def test_a_real_training_run_shows_what_it_kept(open_report, recipe):
    settings = (
        "train.steps=2",
        "train.reward.payload_tokens=-0.01",
        "train.refresh_bank_at=[1]",
        "out=curator",
    )
    jitmem.train_curator(jitmem.load_config(*recipe, *settings))
    page = open_report("curator")
    titles = ["Reward", "The benchmark's score", "Terms of the reward", "Briefing length", "Tied groups"]
    expect(page.locator("figure h3")).to_have_text([*titles, re.compile("KL")])
    kept = list(read_rollouts("curator"))
    for step in (1, 2):
        choose(page, step=str(step))
        group = [row for row in kept if (row.phase, row.step, row.group) == ("step", step, 0)]
        best, article = max(group, key=lambda row: row.reward), page.locator("#groups-1 article").first
        figures = [float(text) for text in article.locator("> .figures strong").all_inner_texts()]
        assert figures == pytest.approx([best.reward, best.advantage, best.payload_tokens], rel=0.01)
        expect(article).to_contain_text(best.briefing)
        expect(article.locator(".memory > .soft")).to_have_text(list(best.retrieved))
        actions = [played.action for played in best.episodes[0].trajectory.steps]
        expect(article.locator(".played .action")).to_have_text(actions)
    over_time = [row.briefing for row in kept if (row.phase, row.group) == ("validation", 0)]
    expect(page.locator("#validation-1 article")).to_contain_text(over_time)

    shutil.rmtree("curator/rollouts")
    page = open_report("curator")
    expect(page.locator("#training-1")).to_contain_text("no steps in rollouts/")
    expect(page.locator("figure")).to_have_count(6)


def test_a_briefing_that_was_not_played_is_no_error_and_a_shared_one_is_no_second_result(open_report):
    skipped = replace(rollout("step", 1, 0, None, "skipped", error="It was not played."), episodes=())
    played = [rollout("step", 1, 0, 1, text) for text in ("first", "second")]
    copy = rollout("step", 1, 0, 1, "first", shared=True)
    page = open_report(store_training("curator", [played[0], skipped, played[1], copy]))
    groups = page.locator("#groups-1")
    expect(groups.locator(".briefing")).to_have_text(["first", "second"])
    expect(groups.locator(".strip")).to_have_attribute("title", "1, 1, 1")
    labels = groups.locator(".group tr").last.locator("td")
    expect(labels).to_have_text(["played", "played", "shared", "not played"])
    choose(page, groups="unscored")
    expect(groups).to_contain_text("No group")


def test_abstentions_and_later_briefings_are_counted_filtered_and_shown_as_text(
    open_report, settings, server
):
    def curator(body):
        if role_of(body) == "curator":
            return completion(HOSTILE if "seems stuck" in prompt_of(body) else "No briefing")
        return None

    server.script = curator
    result = evaluate(
        *settings, "memory={abstain: true, rebriefs: 1, labels: verifier}", "seeds=0", "out=out"
    )
    page = open_report("out")
    again = [row for row in result.episodes if len(row["briefings"]) == 2]
    page.locator("a[href*='outcome=briefed_again']").click()
    expect(drawn(page).locator("#episodes tbody tr")).to_have_count(len(again))
    article = page.locator("#episodes article").first
    expect(article).to_contain_text("The curator abstained.")
    expect(article.locator(".steps .briefing")).to_have_text(HOSTILE)
