// A list in pages, beside the details of its selected row. The page in view is the one that holds that row.

const PAGE = 10;

class ListBrowser {
  // `prefix` starts the ids of its elements, and `name` stands in the URL for the selected item's key.
  constructor(section, prefix, name) {
    this.section = section;
    this.name = name;
    for (const part of ["list", "detail", "count", "previous", "next"]) this[part] = byId(prefix + part);
    this.keys = [];
    this.first = 0;
    this.previous.addEventListener("click", () => this.turnPage(-1));
    this.next.addEventListener("click", () => this.turnPage(1));
    this.list.addEventListener("click", (event) => this.open(event.target.closest("tbody tr")));
    this.list.addEventListener("keydown", (event) => this.pressInList(event));
    this.detail.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.selectedRow()?.focus();
    });
  }

  // Each item has a `key`. `cellsOf` gives an item's cells, and the async `detailOf` its details.
  async show(address, { items, noun, headers, cellsOf, detailOf, remark = "" }) {
    this.keys = items.map((item) => item.key);
    const place = Math.max(this.keys.indexOf(address.get(this.name)), 0);
    this.first = place - (place % PAGE);
    const shown = items.slice(this.first, this.first + PAGE);
    const details = items.length ? await detailOf(items[place]) : [];

    const line = (tag, cells) => make("tr", "", cells.map((cell, index) => make(tag, index ? "" : "words", cell)));
    const rows = shown.map((item) => {
      const row = line("td", cellsOf(item));
      row.tabIndex = 0;
      row.dataset.key = item.key;
      if (item === items[place]) row.ariaCurrent = "true";
      return row;
    });
    const hadFocus = this.list.contains(document.activeElement) || this.detail.contains(document.activeElement);
    this.list.replaceChildren(make("thead", "", line("th", headers)), make("tbody", "", rows));
    this.detail.replaceChildren(make("div", "", details));
    if (hadFocus) this.selectedRow()?.focus({ preventScroll: true });

    const range = `${this.first + 1} to ${this.first + shown.length} of ${counted(items.length, noun)}`;
    this.count.textContent = items.length ? range + remark : `No ${noun} matches${remark}.`;
    // A button that is really disabled would drop the focus.
    this.previous.ariaDisabled = this.first === 0;
    this.next.ariaDisabled = this.first + PAGE >= items.length;
  }

  selectedRow() {
    return this.list.querySelector("[aria-current]");
  }

  select(key, at) {
    return go({ ...closingFolds(this.section), [this.name]: key, at });
  }

  turnPage(pages) {
    const key = this.keys[this.first + pages * PAGE];
    if (key !== undefined) this.select(key, this.section);
  }

  // Beside the list, the details leave the focus on the row. Below it, they take the focus.
  async open(row) {
    if (!row) return;
    await this.select(row.dataset.key, this.detail.id);
    const { top, left } = this.detail.getBoundingClientRect();
    if (left < this.list.getBoundingClientRect().right) arriveAt(this.detail.id);
    else if (top < 0 || top > innerHeight / 2) this.detail.scrollIntoView();
  }

  // Any key that is not used here is left to the browser.
  pressInList(event) {
    const row = event.target.closest("tbody tr");
    if (!row || event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
    if (event.key === "Enter") this.open(row);
    if (event.key === "ArrowDown") this.moveFocus(event, row, 1);
    if (event.key === "ArrowUp") this.moveFocus(event, row, -1);
  }

  moveFocus(event, row, by) {
    const key = this.keys[this.first + row.sectionRowIndex + by];
    if (key === undefined) return;
    event.preventDefault();
    const neighbour = row.parentElement.rows[row.sectionRowIndex + by];
    if (neighbour) neighbour.focus();
    else this.select(key, this.section).then(() => this.selectedRow().focus());
  }
}

// A task's text in a list, where it may take only two lines.
function taskCell(task) {
  return make("span", "clamped", task.text || task.id);
}
