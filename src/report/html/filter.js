"use strict";
// Decides which items of the page match a query. An item is a finding, a row of a schema diff, an example, or an
// object in the list by namespace.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function readItem(element) {
  // Names of objects are matched as names, so they are kept out of the text.
  const copy = element.cloneNode(true);
  for (const part of all(".objects, .boilerplate, button, dt", copy)) part.remove();
  const names = all(".name", element).map((button) => {
    const full = button.textContent.toLowerCase();
    const slash = full.indexOf("/");
    return { button, full, namespace: full.slice(0, Math.max(slash, 0)), name: full.slice(slash + 1) };
  });
  return {
    element,
    names,
    text: copy.textContent.toLowerCase(),
    crd: element.closest("[data-crd]").dataset.crd.toLowerCase(),
    check: element.dataset.check,
    // A row of the list by namespace has a link to each of its object's findings.
    links: all("[data-of-check]", element),
    ranks: element.dataset.ranks?.split(" ") ?? [],
    hasUnnamedObjects: Number(element.dataset.unnamed) > 0,
  };
}

// The kind is not in the report, but the plural nearly always spells it.
function isCrd(crd, word) {
  const plurals = [word, `${word}s`, `${word}es`, word.replace(/y$/, "ies")];
  return crd === word || plurals.includes(crd.split(".")[0]);
}

const hasCheck = (item, check) => item.check === check || item.links.some((link) => link.dataset.ofCheck === check);

// A term holds for an item as a whole (`item`), or for one of its objects (`object`).
function readTerm(word, items) {
  const [, key, value] = word.match(/^(?:(object|namespace|crd|check):)?(.*)$/s);
  const inText = (item) => item.text.includes(value);
  if (key === "object") return { object: (it) => it.full === value, fullName: value };
  if (key === "namespace") return { object: (it) => it.namespace === value };
  if (key === "check") return { item: (item) => hasCheck(item, value) };
  if (key === "crd") return { item: (item) => isCrd(item.crd, value), isAboutCrd: true };

  const isNameOrNamespace = (it) => it.name === value || it.namespace === value;
  const namesAnObject = items.some((item) => item.names.some(isNameOrNamespace));
  if (items.some((item) => isCrd(item.crd, value))) {
    return { item: (item) => isCrd(item.crd, value), object: namesAnObject && isNameOrNamespace, isAboutCrd: true };
  }
  if (/^[a-z0-9-]+\/$/.test(value)) return { object: (it) => it.namespace === value.slice(0, -1) };
  // A whole name must not match the longer names that begin with it.
  if (value.includes("/")) return { item: inText, object: (it) => it.full === value, fullName: value };
  const inTextOrCrd = (item) => inText(item) || item.crd.includes(value);
  if (namesAnObject) return { item: inText, object: isNameOrNamespace };
  if (items.some((item) => item.check === value)) return readTerm(`check:${value}`, items);
  const couldBeAName = /^[a-z0-9.-]+$/.test(value);
  return { item: inTextOrCrd, object: couldBeAName && ((it) => it.full.includes(value)), partOfName: value };
}

// The outcome is "yes", "no", or "maybe" for a finding that has no name for some of its objects.
function match(item, terms, ranks) {
  if (ranks.length > 0 && !item.ranks.some((rank) => ranks.includes(rank))) return { outcome: "no", names: [] };
  const open = terms.filter((term) => !term.item?.(item));
  if (open.length === 0) return { outcome: "yes", names: [] };
  if (open.some((term) => !term.object)) return { outcome: "no", names: [] };
  const names = item.names.filter((name) => open.every((term) => term.object(name)));
  if (names.length > 0) return { outcome: "yes", names };
  return { outcome: item.hasUnnamedObjects ? "maybe" : "no", names };
}
