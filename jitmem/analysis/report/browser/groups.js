// The groups of one training step, each with its best and its worst briefing.

const rewardsOf = (group) => group.briefings.map((briefing) => briefing.reward).filter((reward) => reward !== null);
const playedOf = (group) => group.briefings.filter((briefing) => briefing.played);
const isTied = (group) => new Set(rewardsOf(group)).size < 2;

const GROUP_FILTERS = new Map([
  ["", { label: "all", test: () => true }],
  ["differ", { label: "whose rewards differ", test: (group) => !isTied(group) }],
  ["tied", { label: "tied", test: isTied }],
  ["unscored", { label: "with an unscored briefing", test: (group) => rewardsOf(group).length < playedOf(group).length }],
]);

// A square for each reward, which is darker the higher the reward is among `all`.
function rewardStrip(rewards, all) {
  const low = Math.min(0, ...all);
  const span = Math.max(...all) - low || 1;
  const squares = rewards.map((reward) => {
    const square = make("i", reward === null ? "unscored" : "");
    square.style.setProperty("--share", `${(100 * (reward - low)) / span}%`);
    return square;
  });
  const label = rewards.map(rounded).join(", ");
  return Object.assign(make("span", "strip", squares), { role: "img", ariaLabel: label, title: label });
}

function episodesLabel({ played, shared }) {
  if (!played) return "not played";
  return shared ? "shared" : "played";
}

function replyLabel({ abstained, forced }) {
  if (forced) return "forced silence";
  return abstained ? "silence" : "briefing";
}

// The figures of all a group's briefings, from the best to the worst.
function groupTable({ briefings }) {
  const isSpared = briefings.some((briefing) => briefing.shared || !briefing.played);
  const terms = [...new Set(briefings.flatMap((briefing) => Object.keys(briefing.terms)))];
  const line = (name, valueOf) =>
    make("tr", "", make("th", "words", name), briefings.map((briefing) => make("td", "", valueOf(briefing))));
  const lines = [
    line("reward", (briefing) => rounded(briefing.reward)),
    terms.map((name) => line(`term: ${name}`, (briefing) => rounded(new Map(Object.entries(briefing.terms)).get(name)))),
    line("advantage", (briefing) => signed(briefing.advantage)),
    line("tokens", (briefing) => briefing.tokens),
    briefings.some((briefing) => briefing.abstained) && line("reply", replyLabel),
    isSpared && line("episodes", episodesLabel),
  ];
  return [make("h4", "", "All its briefings, the best first"), make("div", "scroll", make("table", "group", lines))];
}

async function groupDetail(group, section) {
  const tied = isTied(group);
  const titles = tied ? ["One briefing", "Another"] : ["Best", "Worst"];
  const articles = group.ends.map((rollout, index) => rolloutArticle(titles[index], rollout, `${section}.${index + 1}`));
  return [
    taskHeading(group.task),
    tied && make("p", "soft", "No briefing earned more than another, so this group ranks none above the rest."),
    make("div", "pair", await Promise.all(articles)),
    groupTable(group),
  ];
}

// What the two views of a training run share. Their names in the URL start with the run's: `t1.step`.
class TrainingView {
  constructor(kind, number, filters, selected) {
    this.training = data.trainings[number - 1];
    this.number = number;
    this.section = `${kind}-${number}`;
    this.names = [...filters, selected].map((name) => this.named(name));
    this.controls = byId(this.section).querySelector("form").elements;
    this.browser = new ListBrowser(this.section, `${this.section}-`, this.named(selected));
    byId(this.section).addEventListener("input", ({ target }) => {
      const changes = { [this.named(target.name)]: target.value, [this.named(selected)]: "" };
      goFromControl(target, { ...closingFolds(this.section), ...changes });
    });
  }

  named(name) {
    return `t${this.number}.${name}`;
  }
}

class GroupsView extends TrainingView {
  constructor(number) {
    super("groups", number, ["step", "groups", "find"], "group");
  }

  // Opens this step, or the nearest one that the page holds.
  async openStep(wanted) {
    const [step] = this.training.steps.toSorted((one, other) => Math.abs(one - wanted) - Math.abs(other - wanted));
    await go({ ...closingFolds(this.section), ...blank(this.names), [this.named("step")]: step, at: this.section });
    arriveAt(this.section);
  }

  async draw(address) {
    const { controls } = this;
    const { steps } = this.training;
    const step = offer(controls.step, steps.map((kept) => [kept, kept]), address.get(this.named("step")), steps.at(-1));
    const { test } = offerChoices(controls.groups, GROUP_FILTERS, address.get(this.named("groups")));
    fillInput(controls.find, address.get(this.named("find")) ?? "");
    const sought = wordsSought(controls.find);

    const groups = await openChunk(`training-${this.number}-step-${step}`);
    const textOf = ({ task, ends }) => searchable(task.id, task.text, ends.map(rolloutTexts));
    const matching = groups.filter((group) => test(group) && (!sought || textOf(group).includes(sought)));
    const allRewards = groups.flatMap(rewardsOf);
    await this.browser.show(address, {
      items: matching.map((group) => ({ ...group, key: String(group.number) })),
      noun: "group",
      headers: ["task", "rewards", "best", "worst"],
      cellsOf: (group) => [
        taskCell(group.task),
        rewardStrip(playedOf(group).map((briefing) => briefing.reward), allRewards),
        rounded(rewardsOf(group).at(0)),
        rounded(rewardsOf(group).at(-1)),
      ],
      detailOf: async (group) => markMatches(await groupDetail(group, this.section), sought),
    });
  }
}
