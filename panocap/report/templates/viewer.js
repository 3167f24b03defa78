// One canvas and one read-out serve all cards, so a page costs the same to use at any length.
const canvas = document.createElement("canvas"), readout = document.createElement("output");
let pointed = null;

// COCO's run lengths, five bits a character. From the fourth on, each is a change from two before.
function runLengths(text) {
  const runs = [];
  for (let at = 0; at < text.length;) {
    let run = 0, shift = 0, bits;
    do {
      bits = text.charCodeAt(at++) - 48;
      run |= (bits & 31) << shift;
      shift += 5;
    } while (bits & 32);
    if (bits & 16) run |= -1 << shift;
    runs.push(runs.length > 2 ? run + runs.at(-2) : run);
  }
  return runs;
}

// Runs go down the columns, and every second one is inside the mask.
function drawMask(pen, text) {
  let at = 0;
  runLengths(text).forEach((run, i) => {
    const end = at + run;
    while (i % 2 && at < end) {
      const y = at % canvas.height, length = Math.min(end - at, canvas.height - y);
      pen.fillRect(Math.floor(at / canvas.height), y, 1, length);
      at += length;
    }
    at = end;
  });
}

// A pixel for each cell, which the browser smooths. The most attended one is white.
function drawGrid(pen, box, weights) {
  const side = Math.round(Math.sqrt(weights.length)), most = Math.max(...weights, 1e-9);
  const cells = new OffscreenCanvas(side, side), pixels = new ImageData(side, side);
  weights.forEach((weight, i) => pixels.data.set([255, 255, 255, 255 * weight / most], 4 * i));
  cells.getContext("2d").putImageData(pixels, 0, 0);
  pen.globalAlpha = 1;
  pen.drawImage(cells, ...box);
}

function makeCurrent(figure, place) {
  for (const part of figure.querySelectorAll("[data-line]")) {
    part.classList.toggle("current", part.dataset.line === place);
  }
  figure.querySelector(".photo").alt = figure.querySelector(".line.current").textContent;
}

// Weights add up, so a part is brighter than the whole that it lies in.
function light(word) {
  const figure = word.closest("figure"), photo = figure.querySelector(".photo");
  const shapes = JSON.parse(figure.dataset.shapes), layers = Object.entries(JSON.parse(word.dataset.weights));
  makeCurrent(figure, word.closest(".line").dataset.line);
  if (!layers.length) return;
  [canvas.width, canvas.height] = ["width", "height"].map(side => photo.getAttribute(side));
  const pen = canvas.getContext("2d"), named = [];
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.globalCompositeOperation = "lighter";
  pen.fillStyle = word.closest("mark")?.style.getPropertyValue("--colour") ?? "white";
  for (const [name, weights] of layers) {
    const { box, masks } = shapes[name];
    if (box) drawGrid(pen, box, weights);
    masks?.forEach((mask, i) => {
      if (!mask || weights[i] < 0.01) return;
      pen.globalAlpha = Math.min(1, weights[i]);
      drawMask(pen, mask[1]);
      if (weights[i] >= 0.1) named.push([mask[0], weights[i]]);
    });
  }
  readout.textContent = named
    .sort((a, b) => b[1] - a[1])
    .map(([label, weight]) => `${label} ${Math.round(100 * weight)}%`)
    .join(", ");
  photo.parentNode.append(canvas, readout);
}

// A word stays lit until something else is pointed at, since a finger leaves as soon as it lifts.
function point({ target }) {
  pointed?.classList.remove("pointed");
  canvas.remove();
  readout.remove();
  pointed = target.closest?.(".word");
  if (!pointed) return;
  pointed.classList.add("pointed");
  light(pointed);
}

addEventListener("pointerover", point);
addEventListener("focusin", point);
