"use strict";
// What all parts share. Every number that they show comes from `data`, as Python wrote it, and all text stays text.

const data = JSON.parse(document.getElementById("data").textContent);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function partsOf(root) {
  return Object.fromEntries(Array.from(root.querySelectorAll("[data-part]"), (part) => [part.dataset.part, part]));
}

function fillTiles(list, texts) {
  list.querySelectorAll("dd").forEach((tile, position) => (tile.textContent = texts[position]));
}

function addOptions(select, names) {
  select.append(...names.map((name) => new Option(name, name)));
}

// An address such as #mistakes?name=star&kind=class names an element, and what to choose in it.
const choosers = {};

function address(id, choices) {
  return `#${id}?${new URLSearchParams(choices)}`;
}

function follow() {
  const [id, query] = location.hash.slice(1).split("?");
  if (query === undefined || !Object.hasOwn(choosers, id)) return;
  choosers[id](Object.fromEntries(new URLSearchParams(query)));
  const target = document.getElementById(id);
  target.scrollIntoView();
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

addEventListener("DOMContentLoaded", follow);
addEventListener("hashchange", follow);
addEventListener("click", (event) => {
  // Going to the present address again is no change of it.
  if (event.target.closest("a")?.hash === location.hash) follow();
});

document.getElementById("theme").addEventListener("click", () => {
  const root = document.documentElement;
  root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
});
