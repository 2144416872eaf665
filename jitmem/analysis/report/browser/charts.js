// The values that a chart shows under the pointer, or under the focus.

function showTip(figure, beside, lines) {
  const tip = figure.querySelector(".tip");
  tip.replaceChildren(...lines.map((line) => make("div", "", line)));
  tip.hidden = false;
  const frame = figure.getBoundingClientRect();
  const { left, right, top } = beside.getBoundingClientRect();
  // On the side with more room, so that it never covers what it describes.
  const [roomLeft, roomRight] = [left - frame.left - 10, frame.right - right - 10];
  tip.style.maxWidth = `${Math.max(roomLeft, roomRight)}px`;
  tip.style.left = `${roomRight > roomLeft ? frame.width - roomRight : roomLeft - tip.offsetWidth}px`;
  tip.style.top = `${top - frame.top}px`;
}

function hideTip(figure) {
  figure.querySelector(".tip").hidden = true;
}

function watchDot(dot) {
  const figure = dot.closest("figure");
  for (const name of ["pointerenter", "focus"]) dot.addEventListener(name, () => showTip(figure, dot, [dot.ariaLabel]));
  for (const name of ["pointerleave", "blur"]) dot.addEventListener(name, () => hideTip(figure));
}

// A chart of training. The pointer or the arrow keys choose a step, and a click or Enter opens it.
function watchCurves(svg, openStep) {
  const figure = svg.closest("figure");
  const cursor = svg.querySelector(".cursor");
  const readings = JSON.parse(svg.querySelector("metadata").textContent);
  let chosen = readings.length - 1;

  function choose(index) {
    chosen = Math.min(Math.max(index, 0), readings.length - 1);
    const { step, x, lines } = readings[chosen];
    cursor.setAttribute("x1", x);
    cursor.setAttribute("x2", x);
    showTip(figure, cursor, [`step ${step}`, ...lines]);
  }

  function chooseUnder(event) {
    const { x } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    const distances = readings.map((reading) => Math.abs(reading.x - x));
    choose(distances.indexOf(Math.min(...distances)));
  }

  svg.addEventListener("pointermove", chooseUnder);
  svg.addEventListener("pointerdown", chooseUnder);
  svg.addEventListener("focus", () => choose(chosen));
  for (const name of ["mouseleave", "blur"]) svg.addEventListener(name, () => hideTip(figure));
  svg.addEventListener("click", (event) => {
    // A finger cannot hover, so its tap shows the values.
    if (event.pointerType !== "touch") openStep(readings[chosen].step);
  });
  svg.addEventListener("keydown", (event) => {
    if (event.key === "Enter") openStep(readings[chosen].step);
    if (["ArrowLeft", "ArrowRight"].includes(event.key) && !event.altKey && !event.metaKey) {
      event.preventDefault();
      choose(chosen + (event.key === "ArrowLeft" ? -1 : 1));
    }
  });
}
