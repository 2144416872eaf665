"use strict";
// Reading the page's data, and making elements. Text from runs and from the URL only ever becomes text nodes.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

const NOTHING = [null, undefined, false, ""];
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.flat(Infinity).filter((child) => !NOTHING.includes(child)));
  return element;
}

// The value that packing.py packed into the element with this id.
async function unpack(id) {
  const text = atob(byId(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const opened = new Map();
function openChunk(id) {
  if (!opened.has(id)) opened.set(id, unpack(id));
  return opened.get(id);
}

// One item of a PackedList.
async function openItem(list, number) {
  const chunk = await openChunk(`${list}-${Math.floor(number / data.chunk)}`);
  return chunk[number % data.chunk];
}

// Fills a select from [value, label] pairs. Returns `wanted` if it is among them, and otherwise `fallback`.
function offer(select, pairs, wanted, fallback = pairs[0][0]) {
  const values = pairs.map(([value]) => String(value));
  // Replacing the options would close the menu under a reader who is moving through it with the keys.
  if (select.dataset.offered !== JSON.stringify(pairs)) {
    select.dataset.offered = JSON.stringify(pairs);
    select.replaceChildren(...pairs.map(([value, label]) => new Option(label, value)));
  }
  select.value = values.includes(wanted) ? wanted : String(fallback);
  return select.value;
}

// Offers a Map of choices, each with a label, and returns the one that is chosen.
function offerChoices(select, choices, wanted) {
  const pairs = [...choices].map(([value, choice]) => [value, choice.label]);
  return choices.get(offer(select, pairs, wanted));
}

function fillInput(input, value) {
  // Setting it again would move the caret.
  if (input.value !== value) input.value = value;
}

function rounded(value) {
  return value === null || value === undefined ? "none" : String(Number(value.toPrecision(3)));
}

const signed = (value) => (value > 0 ? "+" : "") + rounded(value);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
