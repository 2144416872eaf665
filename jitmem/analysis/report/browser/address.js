// The view's state, all of which lives in the URL after the #.
//
// A control changes the URL and nothing else. The views are then drawn from the URL, controls included.
// So a copied link, a reload and Back show the same view. `at` is the id of the part that is in view.

// Each has `names`, which are its own in the URL, and an async `draw`.
const views = [];
const drawnFrom = new Map();
let drawing = Promise.resolve();

function readAddress(hash = location.hash) {
  const text = hash.slice(1);
  if (text && !text.includes("=")) return new URLSearchParams({ at: text });
  return new URLSearchParams(text);
}

async function drawChangedViews() {
  for (const view of views) {
    const address = readAddress();
    const state = JSON.stringify(view.names.map((name) => address.get(name)));
    if (drawnFrom.get(view) === state) continue;
    drawnFrom.set(view, state);
    await view.draw(address);
  }
  const open = readAddress().getAll("open");
  for (const fold of document.querySelectorAll("details")) fold.open = open.includes(fold.dataset.key);
}

// Drawings take turns, so that a slow one cannot finish after a later one, and undo it.
function draw() {
  const main = document.querySelector("main");
  main.ariaBusy = "true";
  const turn = drawing.then(drawChangedViews).catch(reportError).then(() => {
    if (drawing === turn) main.ariaBusy = "false";
  });
  drawing = turn;
  return turn;
}

// Sets these names in the URL, or removes those whose value is empty. With `replace`, Back skips the change.
function go(changes, { replace = false, typedIn = null } = {}) {
  const address = readAddress();
  for (const [name, value] of Object.entries(changes)) {
    address.delete(name);
    for (const item of [value].flat()) if (!NOTHING.includes(item)) address.append(name, item);
  }
  const hash = `#${address}`;
  if (replace || hash === location.hash) {
    history.replaceState({ typedIn }, "", hash);
  } else {
    rememberPlace();
    history.pushState({ typedIn }, "", hash);
  }
  return draw();
}

// For a form's control. All the letters that are typed into one box are one step for Back.
function goFromControl(control, changes) {
  const at = control.closest("section").id;
  const typedIn = control.tagName === "INPUT" ? `${at} ${control.name}` : null;
  const replace = typedIn !== null && history.state?.typedIn === typedIn;
  return go({ ...changes, at }, { replace, typedIn });
}

const blank = (names) => Object.fromEntries(names.map((name) => [name, ""]));
const staticLinks = [...document.querySelectorAll("a[href]")];

function rememberPlace() {
  const place = { scroll: scrollY, link: staticLinks.indexOf(document.activeElement) };
  history.replaceState({ place }, "");
}

// Brings a part into view, with the focus, so that Tab goes on from there.
function arriveAt(id) {
  const part = document.querySelector("main").contains(byId(id)) ? byId(id) : null;
  part?.scrollIntoView();
  part?.focus({ preventScroll: true });
}

// After a load, Back or Forward: the view, and the place where the reader left it.
async function restore() {
  const place = history.state?.place;
  await draw();
  if (place) {
    scrollTo(0, place.scroll);
    staticLinks[place.link]?.focus({ preventScroll: true });
    return;
  }
  const address = readAddress();
  const named = views.find((view) => view.names.some((name) => address.has(name)));
  arriveAt(address.get("at") ?? named?.section);
}

// A link replaces the state of the view that it names, and keeps the rest.
async function followLink(event) {
  const link = event.target.closest("a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  const wanted = readAddress(link.getAttribute("href"));
  const view = views.find(({ names }) => names.some((name) => wanted.has(name)));
  const at = wanted.get("at") ?? view.section;
  await go({ ...blank(view?.names ?? []), ...Object.fromEntries(wanted), at });
  arriveAt(at);
}

// Text that opens on demand. `key` is its name in the URL.
function fold(key, className, summary, ...contents) {
  const element = make("details", className, make("summary", "", summary), contents);
  element.dataset.key = key;
  element.addEventListener("toggle", () => {
    const open = readAddress().getAll("open");
    if (!element.isConnected || element.open === open.includes(key)) return;
    go({ open: element.open ? [...open, key] : open.filter((other) => other !== key) }, { replace: true });
  });
  return element;
}

// The change to the URL that closes the folds of one section.
function closingFolds(section) {
  return { open: readAddress().getAll("open").filter((key) => !key.startsWith(`${section}.`)) };
}

function watchAddress() {
  history.scrollRestoration = "manual";
  addEventListener("popstate", restore);
  addEventListener("beforeunload", rememberPlace);
  addEventListener("click", followLink);
  addEventListener("submit", (event) => event.preventDefault());
  restore();
}
