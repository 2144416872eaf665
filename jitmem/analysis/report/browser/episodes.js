// The evaluations' episodes: their filters and their list. episode.js shows the one that is selected.

const episodes = data.episodes.map((row, number) => {
  const [run, wording, seed, position, success, score, steps, judged, truth, task, marks] = row;
  const [id, text, kind] = data.tasks[wording];
  const key = `${seed}:${id}`;
  return { key, number, run, task, id, text, kind, seed, position, success, score, steps, judged, truth, marks };
});

const episodesOfRun = data.runs.map(() => []);
const attemptsOfRun = data.runs.map(() => new Map());
for (const episode of episodes) {
  const attempts = attemptsOfRun[episode.run];
  episodesOfRun[episode.run].push(episode);
  attempts.set(episode.task, [...(attempts.get(episode.task) ?? []), episode]);
}
const attemptsAt = (run, episode) => attemptsOfRun[run]?.get(episode.task) ?? [];

// The other run's episode of the same task, with the same seed if it has one.
function twinOf(episode, run) {
  const all = attemptsAt(run, episode);
  return all.find((other) => other.seed === episode.seed) ?? all[0];
}

const marked = (mark) => (episode) => episode.marks.includes(mark);
const judgedAs = (judged, truth) => (episode) => episode.judged === judged && episode.truth === truth;
const onlyHere = (episode, twin) => episode.success === true && twin?.success === false;
const onlyThere = (episode, twin) => episode.success === false && twin?.success === true;
const OUTCOMES = new Map(
  [
    ["", "any", () => true],
    ["success", "succeeded", (episode) => episode.success === true],
    ["failure", "failed", (episode) => episode.success === false],
    ["error", "ended in an error", (episode) => episode.success === null && !episode.marks.includes("spoiled")],
    ["always", "solved on every seed", (episode) => attemptsAt(episode.run, episode).every((other) => other.success)],
    ["won", "solved only by this run", onlyHere],
    ["lost", "solved only by the run beside", onlyThere],
    ["differs", "solved by only one of the two", (episode, twin) => onlyHere(episode, twin) || onlyThere(episode, twin)],
    ["refused", "had a call refused", marked("refused")],
    ["empty_briefings", "got an empty briefing", marked("empty_briefings")],
    ["abstained", "had the curator abstain", marked("abstained")],
    ["briefed_again", "was briefed again", marked("briefed_again")],
    ["no_action", "had a reply with no usable action", marked("no_action")],
    ["rescued", "had an action read leniently", marked("rescued")],
    ["disagreed", "judge disagreed with the verifier", (episode) => episode.judged === !episode.truth],
    ["wrongly-admitted", "wrongly admitted", judgedAs(true, false)],
    ["wrongly-rejected", "wrongly rejected", judgedAs(false, true)],
    ["rightly-admitted", "rightly admitted", judgedAs(true, true)],
    ["rightly-rejected", "rightly rejected", judgedAs(false, false)],
  ].map(([value, label, test]) => [value, { label, test }]),
);

const SEARCHED_PARTS = new Map([
  ["", { label: "everything", parts: ["task", "briefing", "steps", "rest"] }],
  ["task", { label: "tasks and their ids", parts: ["task"] }],
  ["briefing", { label: "briefings", parts: ["briefing"] }],
  ["steps", { label: "steps", parts: ["steps"] }],
]);

// The text of a run's episodes, by their numbers. Only one run's is held, since it may be large.
let searched = { run: null, texts: null };
async function textsOf(run) {
  if (searched.run === run) return searched.texts;
  const texts = new Map();
  let chunk = { number: null, details: null };
  for (const episode of episodesOfRun[run]) {
    const number = Math.floor(episode.number / data.chunk);
    if (chunk.number !== number) chunk = { number, details: await unpack(`details-${number}`) };
    const detail = chunk.details[episode.number % data.chunk];
    texts.set(episode.number, {
      task: searchable(episode.id, episode.text),
      briefing: searchable(detail.payload, laterTexts(detail)),
      steps: searchable(stepTexts(detail)),
      rest: searchable(detail.verdict?.reason, detail.error),
    });
  }
  searched = { run, texts };
  return texts;
}

const NO_RUN = "none";
const FILTERS = ["outcome", "kind", "seed", "text", "within", "from", "to"];

class EpisodesView {
  section = "episodes";
  names = ["run", "beside", ...FILTERS, "episode"];
  form = byId("filters");
  browser = new ListBrowser(this.section, "", "episode");

  constructor() {
    this.form.addEventListener("input", (event) => this.change(event.target));
    this.form.addEventListener("reset", (event) => {
      event.preventDefault();
      go({ ...blank(FILTERS), at: this.section });
    });
  }

  change(control) {
    const changes = { ...closingFolds(this.section), [control.name]: control.value };
    // The URL counts the tasks that come before the range, and people count from 1.
    if (control.name === "from" && control.value) changes.from = Math.max(control.value - 1, 0);
    // Choosing the run that stood beside swaps the two.
    if (control.name === "run" && control.value === this.form.beside.value) changes.beside = this.run;
    // The selected episode stays through another run or another run beside. A filter starts from the top.
    if (FILTERS.includes(control.name)) changes.episode = "";
    goFromControl(control, changes);
  }

  // Sets the controls from the URL. A value that this report does not have becomes the default.
  drawControls(address) {
    const { form } = this;
    const runs = data.runs.map(({ name, group }, number) => [number, group ? `${name} (${group})` : name]);
    const usual = data.runs.findLastIndex((run) => run.baseline === 0);
    this.run = Number(offer(form.run, runs, address.get("run"), usual));

    const own = episodesOfRun[this.run];
    const sharesTasks = (run) => run !== this.run && own.some((episode) => twinOf(episode, run));
    const { baseline } = data.runs[this.run];
    const others = [[NO_RUN, "nothing"], ...runs.filter(([run]) => sharesTasks(run))];
    offer(form.beside, others, address.get("beside"), sharesTasks(baseline) ? baseline : NO_RUN);

    for (const name of ["kind", "seed"]) {
      const values = [...new Set(own.map((episode) => String(episode[name])))].filter(Boolean);
      values.sort(new Intl.Collator("en", { numeric: true }).compare);
      offer(form[name], [["", "any"], ...values.map((value) => [value, value])], address.get(name));
    }
    offerChoices(form.outcome, OUTCOMES, address.get("outcome"));
    offerChoices(form.within, SEARCHED_PARTS, address.get("within"));
    fillInput(form.text, address.get("text") ?? "");
    for (const [name, offset] of [["from", 1], ["to", 0]]) {
      const count = Number.parseInt(address.get(name), 10);
      fillInput(form[name], count >= 0 ? String(count + offset) : "");
    }
  }

  async draw(address) {
    this.drawControls(address);
    const { form, run } = this;
    const [beside, kind, seed, from, to] = ["beside", "kind", "seed", "from", "to"].map((name) => form[name].value);
    const { test } = OUTCOMES.get(form.outcome.value);
    const { parts } = SEARCHED_PARTS.get(form.within.value);
    const sought = wordsSought(form.text);
    const texts = sought ? await textsOf(run) : null;
    const items = episodesOfRun[run].filter(
      (episode) =>
        (!seed || String(episode.seed) === seed) &&
        (!kind || episode.kind === kind) &&
        (!from || episode.position + 1 >= from) &&
        (!to || episode.position + 1 <= to) &&
        (!sought || parts.some((part) => texts.get(episode.number)[part].includes(sought))) &&
        test(episode, twinOf(episode, beside)),
    );
    const shownRuns = beside === NO_RUN ? [run] : [run, Number(beside)];
    await this.browser.show(address, {
      items,
      noun: "episode",
      remark: from || to ? `, among tasks ${from || 1} to ${to || "the last"} of each order` : "",
      headers: ["task", "seed", "steps", ...shownRuns.map((shown) => data.runs[shown].name)],
      cellsOf: (episode) => [
        taskCell(episode),
        episode.seed,
        episode.steps,
        ...shownRuns.map((shown) => resultLabel(twinOf(episode, shown))),
      ],
      detailOf: async (episode) => markMatches(await episodeDetail(episode, twinOf(episode, beside)), sought),
    });
  }
}
