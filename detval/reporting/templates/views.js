// The gallery of mistakes, one class's view, and the best checkpoint against one other.

const CARDS_AT_ONCE = 12;
const CARDS_OF_CLASS = 8;
const examples = data.cards.filter((card) => card.kind);

function startGallery(root) {
  const parts = partsOf(root);
  let cell = null;
  let count = CARDS_AT_ONCE;

  function show() {
    const [name, kind] = [parts.name.value, parts.kind.value];
    const cards = examples.filter(
      (card) =>
        (!name || card.classes.includes(name)) &&
        (!kind || card.kind === kind) &&
        (!cell || card.cells.some(([truth, prediction]) => truth === cell.truth && prediction === cell.prediction)),
    );
    showCards(root.querySelector(".cards"), cards, count);
    const meaning = kind ? ` “${kind}”: ${parts.kind.selectedOptions[0].dataset.meaning}.` : "";
    parts.status.textContent = `${cards.length} ${cards.length === 1 ? "example" : "examples"}.${meaning}`;
    parts.empty.hidden = cards.length > 0;
    parts.more.hidden = cards.length <= count;
    parts.cell.hidden = !cell;
    parts.cell.textContent = cell ? `${cell.truth} → ${cell.prediction} ×` : "";
  }

  function choose({ name = "", kind = "", truth, prediction }) {
    [parts.name.value, parts.kind.value] = [name, kind];
    cell = truth === undefined ? null : { truth, prediction };
    count = CARDS_AT_ONCE;
    show();
  }

  addOptions(parts.name, data.classes.map((view) => view.name).sort(collator.compare));
  const chooseTyped = () => choose({ name: parts.name.value, kind: parts.kind.value });
  parts.name.addEventListener("change", chooseTyped);
  parts.kind.addEventListener("change", chooseTyped);
  parts.cell.addEventListener("click", chooseTyped);
  parts.more.addEventListener("click", () => {
    count += 2 * CARDS_AT_ONCE;
    show();
  });
  choosers.mistakes = choose;
  show();
}

// A list of named views, of which one is shown at a time.
function startChooser(id, root, views, show) {
  const select = partsOf(root).name;
  const showAt = (position) => {
    select.selectedIndex = (position + views.length) % views.length;
    show(views[select.selectedIndex]);
  };
  addOptions(select, views.map((view) => view.name));
  select.addEventListener("change", () => showAt(select.selectedIndex));
  for (const button of root.querySelectorAll("[data-step]")) {
    button.addEventListener("click", () => showAt(select.selectedIndex + Number(button.dataset.step)));
  }
  choosers[id] = ({ name }) => showAt(Math.max(views.findIndex((view) => view.name === name), 0));
  showAt(0);
}

// Mistakes of different kinds come before a second one of any kind.
function varied(cards) {
  const seen = {};
  const turns = new Map();
  for (const card of cards) {
    seen[card.kind] = (seen[card.kind] ?? 0) + 1;
    turns.set(card, seen[card.kind] + (card.kind === "correct" ? cards.length : 0));
  }
  return cards.slice().sort((a, b) => turns.get(a) - turns.get(b));
}

function startClassView(root) {
  const parts = partsOf(root);
  startChooser("class", root, data.classes, (view) => {
    fillTiles(parts.numbers, view.numbers);
    parts.curve.hidden = !view.paths;
    const lines = parts.curve.querySelectorAll(".plot path");
    view.paths?.forEach((path, position) => lines[position].setAttribute("d", path));
    parts.threshold.href = address("thresholds", { name: view.name });
    for (const table of ["errors", "confusions"]) if (parts[table]) fillTable(parts[table], view[table]);
    const cards = varied(examples.filter((card) => card.classes.includes(view.name)));
    showCards(root.querySelector(".cards"), cards, CARDS_OF_CLASS);
    parts.examples.hidden = !cards.length;
    parts.all.href = address("mistakes", { name: view.name });
  });
}

function startRivalView(root) {
  const parts = partsOf(root);
  startChooser("rival", root, data.rivals, (view) => {
    parts.verdict.textContent = view.verdict;
    fillTable(parts.classes, view.classes);
    fillTable(parts.images, view.images);
    showCards(root.querySelector(".cards"), view.cards.map((number) => data.cards[number]));
  });
}

document.querySelectorAll("#gallery").forEach(startGallery);
document.querySelectorAll("#class-view").forEach(startClassView);
document.querySelectorAll("#rival").forEach(startRivalView);
