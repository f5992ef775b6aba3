// Cards with their pictures, and the viewer that enlarges them.

const CLOSE_ASPECT = 4 / 3;
const [MOST_LABELS, MOST_LABELS_ON_CARD] = [60, 6];

function svgElement(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function marksOf(card) {
  return card.marks.map((number, position) => {
    const [role, text, path, dots, box] = data.marks[number];
    return { role, text, path, dots, box, isStressed: position < card.stressed };
  });
}

function shapeOf(mark) {
  return svgElement(
    "g",
    { class: mark.isStressed ? `${mark.role} stressed` : mark.role },
    svgElement("title", {}, `${data.roles[mark.role]}: ${mark.text}`),
    svgElement("path", { class: "halo", d: mark.path }),
    svgElement("path", { d: mark.path }),
    svgElement("path", { class: "points", d: mark.dots }),
  );
}

// A detection's label would rather stand above its shape, and an object's below. One with no room is left out.
function placeLabels(frame, marks, [x, y, width, height]) {
  for (const old of frame.querySelectorAll(".label")) old.remove();
  const [right, bottom] = [frame.clientWidth, frame.clientHeight];
  const inView = marks.filter(({ box }) => box[2] > x && box[0] < x + width && box[3] > y && box[1] < y + height);
  const labels = inView.slice(0, MOST_LABELS).map((mark) => element("span", { className: `label ${mark.role}` }, mark.text));
  frame.append(...labels);
  const sizes = labels.map((label) => [label.offsetWidth, label.offsetHeight]);
  const clamp = (value, most) => Math.max(0, Math.min(value, most));
  const taken = [];
  labels.forEach((label, position) => {
    const { box, role } = inView[position];
    const [across, high] = sizes[position];
    const left = clamp(((box[0] - x) / width) * right, right - across);
    const above = clamp(((box[1] - y) / height) * bottom - high - 1, bottom - high);
    const below = clamp(((box[3] - y) / height) * bottom + 1, bottom - high);
    const isFree = (top) => taken.every(([l, t, r]) => Math.abs(top - t) >= high || left >= r || left + across <= l);
    const top = (role === "false" || role === "hit" ? [above, below] : [below, above]).find(isFree);
    if (top === undefined) return label.remove();
    taken.push([left, top, left + across]);
    Object.assign(label.style, { left: `${left}px`, top: `${top}px` });
  });
}

const labelling = new WeakMap();
const resizing = new ResizeObserver((entries) => entries.forEach(({ target }) => labelling.get(target)()));

function frameOf(card, isWide, labelsAll) {
  const view = isWide ? card.wide : card.close;
  const marks = marksOf(card);
  const picture = svgElement("svg", { viewBox: view.join(" "), preserveAspectRatio: "none", "aria-hidden": true });
  const [x, y, width, height] = card.wide;
  const place = { x, y, width, height, preserveAspectRatio: "none" };
  picture.append(card.photo === null ? svgElement("rect", place) : svgElement("image", { ...place, href: data.photos[card.photo] }));
  picture.append(...marks.map(shapeOf).reverse());
  const frame = element("div", { className: "frame" }, picture);
  frame.style.setProperty("--aspect", isWide ? card.aspect : CLOSE_ASPECT);
  labelling.set(frame, () => placeLabels(frame, labelsAll ? marks : marks.slice(0, Math.min(card.stressed, MOST_LABELS_ON_CARD)), view));
  resizing.observe(frame);
  return frame;
}

function captionOf(card) {
  const badge = card.kind ? [element("span", { className: card.kind === "correct" ? "badge right" : "badge" }, card.kind)] : [];
  return [element("b", {}, ...badge, card.title), element("span", {}, card.text), element("small", {}, card.name)];
}

const viewer = document.getElementById("viewer");
const viewerParts = partsOf(viewer);
const viewing = { cards: [], position: 0, isWide: true };

function showInViewer() {
  const card = viewing.cards[viewing.position];
  const undrawn = card.undrawn ? [element("small", {}, `${card.undrawn} more shapes are not drawn.`)] : [];
  viewerParts.caption.replaceChildren(...captionOf(card), ...undrawn);
  viewerParts.stage.replaceChildren(frameOf(card, viewing.isWide, true));
  viewerParts.zoom.textContent = viewing.isWide ? "Zoom in" : "Zoom out";
  viewerParts.zoom.hidden = card.close[2] >= card.wide[2];
}

function stepInViewer(step) {
  viewing.position = (viewing.position + step + viewing.cards.length) % viewing.cards.length;
  showInViewer();
}

function enlarge(card, among) {
  const cards = among.filter((other) => other.wide);
  Object.assign(viewing, { cards, position: cards.indexOf(card), isWide: true });
  showInViewer();
  viewer.showModal();
}

viewer.addEventListener("click", ({ target }) => {
  if (target === viewer || target === viewerParts.close) viewer.close();
  else if (target.dataset.step) stepInViewer(Number(target.dataset.step));
  else if (target === viewerParts.zoom || (target.closest(".frame") && !viewerParts.zoom.hidden)) {
    viewing.isWide = !viewing.isWide;
    showInViewer();
  }
});
viewer.addEventListener("keydown", ({ key }) => {
  if (key === "ArrowLeft" || key === "ArrowRight") stepInViewer(key === "ArrowLeft" ? -1 : 1);
});

function figureOf(card, among) {
  const figure = element("figure", {}, element("figcaption", {}, ...captionOf(card)));
  if (card.wide) {
    const button = element("button", { type: "button", ariaLabel: `Enlarge ${card.title} in ${card.name}` }, frameOf(card, false, false));
    button.addEventListener("click", () => enlarge(card, among));
    figure.prepend(button);
  }
  return figure;
}

// The viewer leads through all of `cards`, however many of them are shown.
function showCards(grid, cards, count = cards.length) {
  grid.replaceChildren(...cards.slice(0, count).map((card) => figureOf(card, cards)));
}

for (const grid of document.querySelectorAll("[data-cards]")) {
  showCards(grid, grid.dataset.cards.split(" ").map((number) => data.cards[number]));
}

// All keys move together.
addEventListener("change", ({ target }) => {
  if (!target.matches(".key input")) return;
  for (const box of document.querySelectorAll(`.key [name=${target.name}]`)) box.checked = target.checked;
  document.body.classList.toggle(`hides-${target.name}`, !target.checked);
});
