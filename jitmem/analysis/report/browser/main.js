// Starts the views that this report has.

if (data.runs.length) views.push(new EpisodesView());

for (const [index, training] of data.trainings.entries()) {
  const number = index + 1;
  const groups = training.steps.length ? new GroupsView(number) : null;
  if (groups) views.push(groups);
  if (training.validations.length) views.push(new ValidationView(number));
  for (const svg of byId(`training-${number}`).querySelectorAll(".curves")) {
    watchCurves(svg, (step) => groups?.openStep(step));
    svg.classList.toggle("opens", groups !== null);
  }
}

for (const dot of document.querySelectorAll("svg a")) watchDot(dot);
watchAddress();
