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
    const isDetection = role === "false" || role === "hit";
    const isStressed = position < card.stressed;
    return { role, text, path, dots, box, isDetection, isStressed, look: isStressed ? `${role} stressed` : role };
  });
}

function shapeOf(mark) {
  return svgElement(
    "g",
    { class: mark.look },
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
  const labelOf = (mark) => element("span", { className: `label ${mark.look}` }, mark.text);
  const labels = inView.slice(0, MOST_LABELS).map(labelOf);
  frame.append(...labels);
  const sizes = labels.map((label) => [label.offsetWidth, label.offsetHeight]);
  const clamp = (value, most) => Math.max(0, Math.min(value, most));
  const taken = [];
  labels.forEach((label, position) => {
    const { box, isDetection } = inView[position];
    const [across, high] = sizes[position];
    const left = clamp(((box[0] - x) / width) * right, right - across);
    const above = clamp(((box[1] - y) / height) * bottom - high - 1, bottom - high);
    const below = clamp(((box[3] - y) / height) * bottom + 1, bottom - high);
    const isFree = (top) => taken.every(([l, t, r]) => Math.abs(top - t) >= high || left >= r || left + across <= l);
    const top = (isDetection ? [above, below] : [below, above]).find(isFree);
    if (top === undefined) return label.remove();
    taken.push([left, top, left + across]);
    Object.assign(label.style, { left: `${left}px`, top: `${top}px` });
  });
}

const labelling = new WeakMap();
const resizing = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (target.isConnected) labelling.get(target)();
    else resizing.unobserve(target);
  }
});

function frameOf(card, isWide, labelsAll) {
  const view = isWide ? card.wide : card.close;
  const marks = marksOf(card);
  const picture = svgElement("svg", { viewBox: view.join(" "), preserveAspectRatio: "none", "aria-hidden": true });
  const [x, y, width, height] = card.wide;
  const place = { x, y, width, height, preserveAspectRatio: "none" };
  if (card.photo === null) picture.append(svgElement("rect", place));
  else picture.append(svgElement("image", { ...place, href: data.photos[card.photo] }));
  // The subject lies on top, and an object's broken line on a detection's, which still shows through the gaps.
  const layerOf = (mark) => 2 * mark.isStressed + !mark.isDetection;
  picture.append(...marks.slice().sort((a, b) => layerOf(a) - layerOf(b)).map(shapeOf));
  const frame = element("div", { className: "frame" }, picture);
  frame.style.setProperty("--aspect", isWide ? card.aspect : CLOSE_ASPECT);
  const labelled = labelsAll ? marks : marks.slice(0, Math.min(card.stressed, MOST_LABELS_ON_CARD));
  labelling.set(frame, () => placeLabels(frame, labelled, view));
  resizing.observe(frame);
  return frame;
}

function captionOf(card) {
  const title = element("b", {}, card.title);
  const className = card.kind === "correct" ? "badge right" : "badge";
  if (card.kind) title.prepend(element("span", { className }, card.kind), " ");
  return [title, element("span", {}, card.text), element("small", {}, card.name)];
}

const viewer = document.getElementById("viewer");
const viewerParts = partsOf(viewer);
const viewing = { cards: [], position: 0, isWide: true };

function showInViewer() {
  const card = viewing.cards[viewing.position];
  viewerParts.caption.replaceChildren(...captionOf(card));
  if (card.undrawn) viewerParts.caption.lastChild.append(` (shapes not drawn: ${card.undrawn})`);
  const frame = frameOf(card, viewing.isWide, true);
  viewerParts.stage.replaceChildren(frame);
  viewerParts.zoom.textContent = viewing.isWide ? "Zoom in" : "Zoom out";
  viewerParts.zoom.hidden = card.close[2] >= card.wide[2];
  // On a phone the picture is wider than the screen, and starts at its subject.
  const [x, , width] = viewing.isWide ? card.wide : card.close;
  const middle = (card.close[0] + card.close[2] / 2 - x) / width;
  viewerParts.stage.scrollLeft = middle * frame.offsetWidth - viewerParts.stage.clientWidth / 2;
}

function stepInViewer(step) {
  viewing.position = (viewing.position + step + viewing.cards.length) % viewing.cards.length;
  showInViewer();
}

function enlarge(card, among) {
  const cards = among.filter((other) => other.wide);
  Object.assign(viewing, { cards, position: cards.indexOf(card), isWide: true });
  viewer.showModal();
  showInViewer();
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
    const ariaLabel = `Enlarge ${card.title} in ${card.name}`;
    const button = element("button", { type: "button", ariaLabel }, frameOf(card, false, false));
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
