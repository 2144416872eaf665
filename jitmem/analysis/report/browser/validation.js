// One validation task's briefing at each validation, as training goes on.

// From a task's first reward to its last.
function changeOf(task) {
  return task.scored.length ? task.scored.at(-1) - task.scored.at(0) : 0;
}

const TRENDS = new Map([
  ["", { label: "all", test: () => true }],
  ["rose", { label: "whose reward rose", test: (task) => changeOf(task) > 0 }],
  ["fell", { label: "whose reward fell", test: (task) => changeOf(task) < 0 }],
  ["same", { label: "whose reward ended as it began", test: (task) => changeOf(task) === 0 }],
]);

class ValidationView extends TrainingView {
  constructor(number) {
    super("validation", number, ["trend", "search"], "task");
    const { tasks, validations } = this.training;
    this.tasks = tasks.map((task, place) => {
      const rewards = validations.map((step) => task.rewards[step] ?? null);
      const scored = rewards.filter((reward) => reward !== null);
      return { ...task, place, key: String(place + 1), rewards, scored };
    });
  }

  // The task's [step, rollout] pairs, in the order of training.
  async rolloutsOf(task) {
    const pairs = this.training.validations.map(async (step) => {
      const byTask = await openChunk(`training-${this.number}-validation-${step}`);
      return [step, byTask[task.place]];
    });
    return (await Promise.all(pairs)).filter(([, rollout]) => rollout);
  }

  async holds(task, sought) {
    const rollouts = await this.rolloutsOf(task);
    task.searched ??= searchable(task.id, task.text, rollouts.map(([, rollout]) => rolloutTexts(rollout)));
    return task.searched.includes(sought);
  }

  async detailOf(task) {
    const rollouts = await this.rolloutsOf(task);
    const articles = rollouts.map(([step, rollout], index) => {
      const unchanged = rollout.briefing === rollouts[index - 1]?.[1].briefing;
      const title = [step ? `After step ${step}` : "Before the first update", unchanged && make("span", "soft", " unchanged")];
      return rolloutArticle(title, rollout, `${this.section}.${step}`);
    });
    return [taskHeading(task), make("div", "pair timeline", await Promise.all(articles))];
  }

  async draw(address) {
    const { controls } = this;
    const { test } = offerChoices(controls.trend, TRENDS, address.get(this.named("trend")));
    fillInput(controls.search, address.get(this.named("search")) ?? "");
    const sought = wordsSought(controls.search);

    const items = [];
    for (const task of this.tasks) {
      if (test(task) && (!sought || (await this.holds(task, sought)))) items.push(task);
    }
    const allRewards = [...new Set(this.tasks.flatMap((task) => task.scored))];
    await this.browser.show(address, {
      items,
      noun: "task",
      headers: ["task", "rewards in turn", "first", "last"],
      cellsOf: (task) => [
        taskCell(task),
        rewardStrip(task.rewards, allRewards),
        rounded(task.scored.at(0)),
        rounded(task.scored.at(-1)),
      ],
      detailOf: async (task) => markMatches(await this.detailOf(task), sought),
    });
  }
}
