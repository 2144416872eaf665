// One episode of an evaluation, beside another run's episode of the same task.

function resultLabel(episode) {
  if (!episode) return make("span", "soft", "not played");
  if (episode.marks.includes("spoiled")) return make("span", "soft", "user.model was refused, not scored");
  return outcomeLabel(episode);
}

function verdictText(verdict) {
  if (!verdict) return "None was needed.";
  return `The ${verdict.source} ${verdict.success ? "admitted" : "rejected"} it. ${verdict.reason ?? ""}`;
}

async function episodeArticle(episode, key) {
  const detail = await openItem("details", episode.number);
  const usage = Object.entries(detail.usage ?? {}).map(
    ([role, used]) => `${role} ${used.input_tokens ?? "unknown"} in, ${used.output_tokens ?? "unknown"} out`,
  );
  const wasBriefed = detail.payload || detail.abstained || episode.marks.includes("empty_briefings");
  const laterSources = (detail.later ?? []).map(async (briefing) => {
    const name = `${key}.later${briefing.step}`;
    return fold(name, "soft", `Sources of the briefing after step ${briefing.step}`, await sourcesView(briefing, name));
  });
  return make(
    "article",
    "",
    make("h3", "", `${data.runs[episode.run].name}: `, resultLabel(episode)),
    make("p", "soft", [`seed ${episode.seed}`, `ended by ${detail.stop_reason}`, ...usage].join(" · ")),
    figuresView(namedFigures(detail.metrics)),
    detail.error && make("p", "text bad", detail.error),
    detail.refused.map((role) => make("p", "bad", `A call of the ${role} was refused.`)),
    await sourcesView(detail, key),
    make("h4", "", "Briefing"),
    wasBriefed ? briefingView(detail.payload, detail.abstained) : make("p", "soft", "None."),
    await Promise.all(laterSources),
    make("h4", "", "Verdict"),
    make("p", "text verdict", verdictText(detail.verdict)),
    episode.judged === !episode.truth && make("p", "bad", "The verifier disagrees."),
    make("h4", "", "Steps"),
    transcript(detail, key),
  );
}

async function episodeDetail(episode, twin) {
  const own = await episodeArticle(episode, "episodes.run");
  const beside = twin && (await episodeArticle(twin, "episodes.beside"));
  return [taskHeading(episode), make("div", "pair", own, beside)];
}
