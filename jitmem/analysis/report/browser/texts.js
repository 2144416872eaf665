// Briefings and trajectories: showing them, and searching them.

function outcomeLabel({ success, score }) {
  if (success === null) return make("span", "soft", "error, not scored");
  const partly = score !== null && score !== Number(success) ? ` (${score.toFixed(2)})` : "";
  return make("span", success ? "good" : "bad", (success ? "succeeded" : "failed") + partly);
}

function taskHeading(task) {
  const facts = [task.id, task.kind, task.mix].filter(Boolean);
  return [make("h3", "text task", task.text), make("p", "soft", facts.join(" · "))];
}

// In these views, `key` starts the names of their folds.
function transcript({ opening, steps, later = [] }, key) {
  const items = steps.map((step, index) =>
    make(
      "li",
      "",
      step.reasoning && fold(`${key}.${index + 1}`, "soft", "reasoning", make("div", "text", step.reasoning)),
      make("div", "text action", step.action),
      make("div", "text", step.observation),
      later
        .filter((briefing) => briefing.step === index + 1)
        .map(({ text, abstained }) => [make("p", "soft", "Briefed again:"), briefingView(text, abstained)]),
    ),
  );
  return [make("div", "text", opening), make("ol", "steps", items)];
}

async function memoryView([taskId, number], key) {
  if (number === null) return make("p", "text", taskId);
  const memory = await openItem("memories", number);
  return fold(
    key,
    "memory",
    [memory.task, memory.success ? "" : " (labelled a failure)"],
    make("p", "soft", taskId),
    memory.lessons.map((lesson) => make("p", "text", `Lesson: ${lesson}`)),
    transcript(memory, key),
  );
}

async function sourcesView({ retrieved, cuts }, key) {
  const memories = await Promise.all(retrieved.map((source, rank) => memoryView(source, `${key}.source${rank + 1}`)));
  return [
    make("h4", "", "Retrieved trajectories"),
    memories.length ? memories : make("p", "soft", "None."),
    (cuts ?? []).map((cut) => make("p", "soft", `Cut to fit: ${cut}`)),
  ];
}

function briefingView(text, abstained) {
  if (abstained) return make("p", "soft", "The curator abstained.");
  return text ? make("div", "text briefing", text) : make("p", "bad", "The curator was asked, and gave nothing.");
}

// A list of [name, value] pairs, with the values standing out.
function figuresView(pairs) {
  return make("p", "figures", pairs.map(([name, value]) => make("span", "", `${name} `, make("strong", "", value))));
}

const namedFigures = (figures) => Object.entries(figures ?? {}).map(([name, value]) => [name, rounded(value)]);

function playedView(episode, key, inChain) {
  const summary = [outcomeLabel(episode), ` after ${counted(episode.steps.length, "step")}`];
  return fold(
    key,
    "played",
    [summary, inChain && `: ${episode.task}`],
    make("p", "soft", `ended by ${episode.stop_reason}`),
    figuresView(namedFigures(episode.metrics)),
    episode.error && make("p", "text bad", episode.error),
    episode.briefing && [make("h4", "", "It read"), briefingView(episode.briefing)],
    transcript(episode, key),
  );
}

// One briefing of training, with its reward, its sources and its episodes.
async function rolloutArticle(title, rollout, key) {
  const figures = [["reward", rounded(rollout.reward)]];
  if (rollout.advantage !== null) figures.push(["advantage", signed(rollout.advantage)]);
  figures.push(["tokens", rollout.tokens]);
  const terms = namedFigures(rollout.terms).map(([name, value]) => `${name} ${value}`);
  const inChain = rollout.episodes.some((episode) => episode.briefing !== null);
  return make(
    "article",
    "",
    make("h3", "", title),
    figuresView(figures),
    terms.length > 0 && make("p", "soft terms", `Terms: ${terms.join(" · ")}`),
    rollout.error && make("p", rollout.played ? "text bad" : "text soft", rollout.error),
    rollout.given_at > 0 && make("p", "soft", `A later briefing, after ${counted(rollout.given_at, "step")}.`),
    briefingView(rollout.briefing, rollout.abstained),
    rollout.forced && make("p", "soft", "Every group tries silence once. This one was not sampled."),
    await sourcesView(rollout, key),
    make("h4", "", rollout.episodes.length === 1 ? "Episode" : "Episodes"),
    rollout.shared && make("p", "soft", "Shared with an identical briefing of its group, and played only once."),
    rollout.episodes.map((episode, index) => playedView(episode, `${key}.episode${index + 1}`, inChain)),
  );
}

const searchable = (...texts) => texts.flat(Infinity).filter(Boolean).join("\n").toLowerCase();
const wordsSought = (input) => input.value.trim().toLowerCase();

function stepTexts({ opening, steps }) {
  return [opening, steps.map((step) => [step.reasoning, step.action, step.observation])];
}

const laterTexts = ({ later = [] }) => later.map((briefing) => briefing.text);

function rolloutTexts(rollout) {
  return [rollout.briefing, rollout.episodes.map((episode) => [episode.briefing, laterTexts(episode), stepTexts(episode)])];
}

// Marks the sought words wherever they stand in these elements.
function markMatches(elements, sought) {
  const holder = make("div", "", elements);
  if (!sought) return holder;
  const pattern = new RegExp(`(${sought.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i");
  for (const element of holder.querySelectorAll(".text")) {
    const pieces = element.textContent.split(pattern);
    element.replaceChildren(...pieces.map((piece, index) => (index % 2 ? make("mark", "", piece) : piece)));
  }
  return holder;
}
