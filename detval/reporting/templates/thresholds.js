// The threshold that moves. It looks up the answers that thresholds.py describes.

const [PRECISION, RECALL] = [4, 5]; // Their places among a point's words.

function levelOf(aim, value) {
  return aim === "fp_per_image" ? -value : value;
}

// The words of the point that answers a wish, and what must be said about it.
function lookUp(curve, aim, wish, noun) {
  const [levels, points] = curve.aims[aim];
  const wordsOf = (point) => (curve.points[point] ?? curve.nothing).split(" ");
  const at = levels.findIndex((level) => level >= levelOf(aim, wish));
  if (at < 0 && aim === "threshold") {
    return { words: [wish, ...wordsOf().slice(1)], remark: "No score is that high, so nothing is kept." };
  }
  if (at < 0) {
    const remark = `No threshold gives ${noun} ${wish}: this target cannot be reached. The nearest point is shown.`;
    return { words: wordsOf(points.at(-1)), remark, isUnreached: true };
  }
  const held = curve.isWhole ? wish : levelOf(aim, levels[at]);
  const words = wordsOf(points[at]);
  if (aim === "threshold") words[0] = held;
  const remark = `This curve is too long to be held whole. The answer is for ${held}, the next value that is held.`;
  return { words, remark: held === wish ? "" : remark };
}

function startThresholdView(root) {
  const parts = partsOf(root);
  const [line, dot] = root.querySelectorAll(".plot path");
  const curveNow = () => data.curves[parts.name.selectedIndex];
  const placeOf = (words) => `${1000 * words[RECALL]} ${1000 * (1 - words[PRECISION])}`;
  let isAsked = false; // Until then, each class starts at its own best F1.

  function show({ words, remark, isUnreached = false }) {
    fillTiles(parts.answer, words);
    parts.status.textContent = remark;
    parts.status.className = isUnreached ? "unreached" : "note";
    dot.setAttribute("d", isNaN(words[PRECISION]) ? "" : `M${placeOf(words)}h0`);
    const stops = data.stops[parts.aim.value];
    const stop = stops.findIndex((value) => value >= parts.value.valueAsNumber);
    parts.slider.max = stops.length - 1;
    parts.slider.value = stop < 0 ? stops.length - 1 : stop;
    parts.slider.ariaValueText = parts.value.value;
  }

  function answer() {
    isAsked = true;
    const wish = parts.value.valueAsNumber;
    if (isNaN(wish)) show({ words: Array(parts.answer.children.length).fill("-"), remark: "Type a number." });
    else show(lookUp(curveNow(), parts.aim.value, wish, parts.aim.selectedOptions[0].text));
  }

  function showBest() {
    isAsked = false;
    const curve = curveNow();
    const words = (curve.points[curve.best[0]] ?? curve.nothing).split(" ");
    parts.aim.value = "threshold";
    parts.value.value = isNaN(words[0]) ? "" : words[0];
    show({ words, remark: curve.best.length ? "This is the threshold with the best F1." : "Nothing was detected." });
  }

  function drawCurve() {
    const places = curveNow().points.map((point) => placeOf(point.split(" ")));
    line.setAttribute("d", places.length ? `M${places.join(" ")}` : "");
  }

  parts.name.append(...data.curves.map((curve) => new Option(curve.name || "all classes", curve.name)));
  parts.name.addEventListener("change", () => {
    drawCurve();
    if (isAsked) answer();
    else showBest();
  });
  parts.aim.addEventListener("change", () => {
    parts.value.value = { threshold: 0.5, precision: 0.9, recall: 0.5, fp_per_image: 0.1 }[parts.aim.value];
    answer();
  });
  root.addEventListener("input", ({ target }) => {
    if (target === parts.slider) parts.value.value = data.stops[parts.aim.value][target.value];
    if (target !== parts.slider && target !== parts.value) return;
    answer();
  });
  parts.best.addEventListener("click", showBest);
  choosers.thresholds = ({ name }) => {
    parts.name.selectedIndex = Math.max(data.curves.findIndex((curve) => curve.name === name), 0);
    drawCurve();
    showBest();
  };
  choosers.thresholds({});
}

document.querySelectorAll("#threshold-view").forEach(startThresholdView);
