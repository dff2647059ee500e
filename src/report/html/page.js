// The page is complete without this script, which adds the filter, the copy buttons and "Expand all".
document.body.classList.add("has-script");

// A long path then breaks after a dot or a slash, rather than in the middle of a word.
for (const element of all(".path, .lead code, dd > code")) {
  const parts = element.textContent.split(/(?<=[./,])/);
  if (parts.length > 1) element.replaceChildren(...parts.flatMap((part) => [part, document.createElement("wbr")]));
}

async function copy(button) {
  const block = button.previousElementSibling;
  getSelection().selectAllChildren(block);
  // A page that is served over plain HTTP has no clipboard. The text is selected all the same.
  const copied = await navigator.clipboard?.writeText(`${block.textContent}\n`).then(() => true, () => false);
  button.textContent = copied ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

function unfoldDownTo(element) {
  const unfolded = [];
  for (let fold = element.closest("details"); fold; fold = fold.parentElement.closest("details")) {
    if (!fold.open) unfolded.push(fold);
    fold.open = true;
  }
  return unfolded;
}

const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

class Filter {
  // Up to this many matching findings are unfolded.
  static UNFOLDED = 8;

  constructor(bar) {
    this.bar = bar;
    this.box = bar.querySelector("input");
    this.chips = all(".chip", bar);
    this.items = all(".item").map(readItem);
    this.unfolded = [];
  }

  get ranks() {
    return this.chips.filter((chip) => chip.ariaPressed === "true").map((chip) => chip.value);
  }

  // The part of the address that restores the filter.
  get parameters() {
    const entries = { filter: this.box.value.trim(), rank: this.ranks.join(",") };
    return new URLSearchParams(Object.entries(entries).filter(([, value]) => value));
  }

  set(query, ranks) {
    this.box.value = query;
    for (const chip of this.chips) chip.ariaPressed = String(ranks.includes(chip.value));
    this.update();
  }

  update() {
    const words = this.box.value.toLowerCase().split(/\s+/).filter(Boolean);
    const terms = words.map((word) => readTerm(word, this.items));
    const ranks = this.ranks;
    const isActive = terms.length + ranks.length > 0;
    const isAboutContent = terms.some((term) => !term.isAboutCrd);
    for (const fold of this.unfolded.splice(0)) fold.open = false;
    for (const name of all(".name.match")) name.classList.remove("match");

    const results = this.items.map((item) => ({ item, ...match(item, terms, ranks) }));
    const findings = results.filter(({ item }) => item.check);
    const count = (outcome) => findings.filter((result) => result.outcome === outcome).length;
    const unfoldsFindings = isAboutContent && count("yes") <= Filter.UNFOLDED;
    for (const { item, outcome, names } of results) {
      // The findings come first on the page, so each has been shown or hidden before the links to it are.
      for (const link of item.links) link.hidden = document.getElementById(link.hash.slice(1)).hidden;
      item.element.hidden = outcome === "no" || (item.links.length > 0 && item.links.every((link) => link.hidden));
      item.element.classList.toggle("maybe", outcome === "maybe");
      for (const name of names) name.button.classList.add("match");
      if (!isActive || outcome === "no") continue;
      const chapter = item.element.closest(".part");
      const shown = item.check && !(unfoldsFindings && outcome === "yes") ? chapter : item.element;
      this.unfolded.push(...unfoldDownTo(isAboutContent ? shown : chapter));
      for (const more of new Set(names.map((name) => name.button.closest(".more:not([open])")))) {
        if (!more) continue;
        more.open = true;
        this.unfolded.push(more);
      }
    }
    for (const holder of all(".holder, .chapter, #objects")) {
      holder.hidden = isActive && !holder.querySelector(".item:not([hidden])");
    }
    document.body.classList.toggle("filtered", isActive);
    document.body.classList.toggle("narrowed", isAboutContent || ranks.length > 0);
    this.bar.querySelector("#reset").hidden = !isActive;
    this.bar.querySelector("output").value = isActive ? this.describe(terms, count("yes"), count("maybe"), findings.length) : "";
  }

  describe(terms, certain, possible, total) {
    const sentences = [`${certain} of ${plural(total, "finding")}.`];
    if (possible > 0) sentences.push(`${possible} more may apply, having objects that the plan does not name.`);
    const rows = all(".schema .item:not([hidden])").length;
    if (rows > 0) sentences.push(`${plural(rows, "row")} of the schema diffs.`);
    const wanted = terms.find((term) => term.fullName)?.fullName;
    const isLonger = (it) => it.full !== wanted && (it.full.startsWith(wanted) || it.name === wanted);
    const longer = wanted && certain === 0 && this.items.flatMap((item) => item.names).find(isLonger);
    if (longer) sentences.push(`Type the whole name, such as ${longer.full}.`);
    else if (certain + possible + rows === 0) sentences.push("Try namespace/name, a CRD, a field or a check. The buttons choose a rank.");
    const part = terms.find((term) => term.partOfName)?.partOfName;
    if (part && all(".name.match").some((name) => name.textContent.includes(part))) sentences.push(`Names that contain ${part} count too.`);
    return sentences.join(" ");
  }

  // Objects of several kinds often share a name, so the CRD is added where it tells them apart.
  showOnly(button) {
    const full = button.textContent.toLowerCase();
    const { crd } = button.closest("[data-crd]").dataset;
    const isShared = this.items.some((item) => item.crd !== crd && item.names.some((name) => name.full === full));
    this.set(`object:${button.textContent}${isShared && crd ? ` crd:${crd}` : ""}`, []);
    this.changed("pushState");
  }

  // After the reader has changed the filter. A click is a step that Back undoes, and a keystroke is not.
  changed(record) {
    this.update();
    history[record](null, "", `#${this.parameters}`);
    const top = document.querySelector("main").offsetTop;
    if (scrollY > top) scrollTo(0, top);
  }
}

const bar = document.getElementById("filter");
const filter = bar && new Filter(bar);

// The address is `#anchor`, or `#filter=…&rank=…&at=anchor`.
function followAddress() {
  const address = location.hash.slice(1);
  const parameters = new URLSearchParams(address.includes("=") ? address : { at: address });
  filter?.set(parameters.get("filter") ?? "", parameters.get("rank")?.split(",") ?? []);
  const target = document.getElementById(parameters.get("at"));
  for (const earlier of all(".linked")) earlier.classList.remove("linked");
  if (!target) return;
  unfoldDownTo(target);
  target.classList.add("linked");
  makeRoomForBar();
  target.scrollIntoView();
}

// The bar wraps to several lines on a narrow window.
function makeRoomForBar() {
  const height = bar && getComputedStyle(bar).position === "sticky" ? bar.offsetHeight : 0;
  document.documentElement.style.scrollPaddingTop = `${height + 8}px`;
}

function followLink(link) {
  const anchor = link.hash.slice(1);
  const target = document.getElementById(anchor);
  const isFilteredOut = target.closest("[hidden], .narrowed .whole-crd");
  const parameters = filter && !isFilteredOut ? filter.parameters : new URLSearchParams();
  const isFiltered = parameters.size > 0;
  parameters.set("at", anchor);
  history.pushState(null, "", `#${isFiltered ? parameters : anchor}`);
  followAddress();
  for (const other of link.dataset.unfolds?.split(" ") ?? []) unfoldDownTo(document.getElementById(other));
  // Tab goes on from where the link has led.
  const focusable = target.querySelector(":scope > summary") ?? Object.assign(target, { tabIndex: -1 });
  focusable.focus({ preventScroll: true });
}

function toggleAll(button) {
  const open = button.ariaPressed !== "true";
  for (const fold of all("details")) fold.open = open;
  filter.unfolded = [];
  button.ariaPressed = String(open);
  button.textContent = open ? "Collapse all" : "Expand all";
}

// A double click selects the name, so a click of the mouse waits to see whether another follows.
const DOUBLE_CLICK_MILLISECONDS = 350;
let pendingClick;

function clickName(button, clicks) {
  clearTimeout(pendingClick);
  if (clicks === 0) filter.showOnly(button);
  if (clicks === 1) pendingClick = setTimeout(() => filter.showOnly(button), DOUBLE_CLICK_MILLISECONDS);
}

addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    followLink(link);
  }
  const button = event.target.closest("button");
  if (!button) return;
  if (button.matches(".copy")) return copy(button);
  if (button.matches("#expand")) return toggleAll(button);
  if (!filter) return;
  if (button.matches(".name")) return clickName(button, event.detail);
  if (button.matches(".only")) filter.set(`namespace:${button.value}`, []);
  if (button.matches("#reset")) filter.set("", []);
  if (button.matches(".chip")) button.ariaPressed = String(button.ariaPressed !== "true");
  filter.changed("pushState");
});

if (filter) {
  bar.hidden = false;
  filter.box.addEventListener("input", () => filter.changed("replaceState"));
  new ResizeObserver(makeRoomForBar).observe(bar);
  addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== filter.box) {
      event.preventDefault();
      filter.box.focus();
    }
  });
}
addEventListener("hashchange", followAddress);
followAddress();
