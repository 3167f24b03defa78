// Draws a card's outlines, lights what is pointed at, and enlarges the photo.
// Each cell of a notebook brings this script, and only the first runs it.
if (!customElements.get("panocap-viewer")) {
  // All are light enough for black text.
  const PALETTE = ["#ffd21f", "#35d6f5", "#ff82dc", "#92e03c", "#ff9440", "#b8a2ff", "#5cf0b8", "#ff8a8a"];
  const EDGE = 2, BADGE = 10, SHADE = 180;
  const colourOf = ({ dataset }) => PALETTE[(dataset.number - 1) % PALETTE.length] ?? "#ffffff";
  const opaque = colour => [1, 3, 5].map(at => parseInt(colour.slice(at, at + 2), 16)).concat(255);
  let lit = null, held = null, hovered = null;

  // COCO's run lengths, five bits a character. From the fourth on, each is a change from two before.
  const runLengths = text => {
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
  };

  // How strongly a phrase or a word lights each pixel, row by row. Runs go down the columns.
  const strengths = (target, masks, { width, height }) => {
    const levels = new Float32Array(width * height);
    for (const [place, strength] of JSON.parse(target.dataset.masks)) {
      let at = 0;
      runLengths(masks[place]).forEach((run, i) => {
        for (let n = at; i % 2 && n < at + run; n++) levels[n % height * width + (n / height | 0)] += strength;
        at += run;
      });
    }
    return levels;
  };

  // An outline goes inside the outlines that are there already, so that none hides another.
  const outline = (levels, colour, { data, width }, taken) => {
    const isInside = i => levels[i] >= 0.5 && !taken[i], edge = [];
    for (let i = 0; i < levels.length; i++) {
      if (!isInside(i)) continue;
      const x = i % width, steps = isInside(i - EDGE) && isInside(i + EDGE);
      const isDeep = steps && x >= EDGE && x < width - EDGE && isInside(i - EDGE * width) && isInside(i + EDGE * width);
      if (!isDeep) edge.push(i);
    }
    for (const i of edge) {
      data.set(colour, 4 * i);
      taken[i] = 1;
    }
    return edge.map(i => [i % width, i / width | 0]);
  };

  // The number goes on its outline, near the outline's middle, and clear of other numbers.
  const badge = (pen, phrase, edge, others) => {
    const { width, height } = pen.canvas, distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    const middle = [0, 1].map(axis => edge.reduce((sum, point) => sum + point[axis], 0) / edge.length);
    const cost = point => distance(point, middle) + 1e4 * others.some(other => distance(point, other) < 2 * BADGE);
    const [x, y] = edge
      .map(point => [width, height].map((side, axis) => Math.max(BADGE, Math.min(point[axis], side - BADGE))))
      .reduce((best, point) => cost(point) < cost(best) ? point : best);
    others.push([x, y]);
    pen.beginPath();
    pen.arc(x, y, BADGE, 0, 2 * Math.PI);
    pen.fillStyle = colourOf(phrase);
    pen.fill();
    pen.stroke();
    Object.assign(pen, { fillStyle: "black", font: "bold 15px sans-serif", textAlign: "center" });
    pen.fillText(phrase.dataset.number, x, y + 5);
  };

  // Nothing is drawn inside a lit region, since the caption may name its colour.
  const draw = card => {
    const { size, runs } = card.querySelector("panocap-viewer").dataset, masks = JSON.parse(runs);
    const canvas = card.querySelector("canvas");
    [canvas.width, canvas.height] = JSON.parse(size);
    const pen = canvas.getContext("2d"), image = pen.createImageData(canvas.width, canvas.height);
    const isLit = card.contains(lit), taken = new Uint8Array(canvas.width * canvas.height);
    const phrases = [...card.querySelectorAll(".current mark")].map(mark => [mark.dataset.number, mark]);
    const shapes = (isLit ? [lit] : [...new Map(phrases).values()]).map(target => {
      const levels = strengths(target, masks, image);
      return { target, levels, area: levels.reduce((sum, level) => sum + level) };
    });
    if (isLit) shapes[0].levels.forEach((level, i) => image.data[4 * i + 3] = SHADE * (1 - level));
    shapes.sort((a, b) => b.area - a.area);
    const edges = shapes.map(({ target, levels }) => outline(levels, opaque(colourOf(target)), image, taken));
    pen.putImageData(image, 0, 0);
    const placed = [];
    edges.forEach((edge, i) => !isLit && edge.length && badge(pen, shapes[i].target, edge, placed));
  };

  const light = target => {
    const changed = lit === target ? [] : [lit, target];
    lit?.classList.remove("pointed");
    (lit = target)?.classList.add("pointed");
    new Set(changed.filter(Boolean).map(each => each.closest(".panocap"))).forEach(draw);
  };

  // A finger leaves as soon as it lifts, so what it touches is held.
  const hold = target => {
    light(held = target);
    target?.closest(".panocap").querySelector(".frame").scrollIntoView({ block: "nearest" });
  };

  const enlarge = (card, isLarge) => {
    card.popover = isLarge ? "manual" : null;
    if (isLarge) card.showPopover();
    else card.scrollIntoView({ block: "nearest" });
  };

  const listeners = {
    click(card, { target }) {
      if (target.matches(".photo")) enlarge(card, !card.popover);
      hold(target.dataset.masks && target !== held ? target : null);
    },
    // Unlike `pointerover`, this does not fire when the page scrolls under a resting pointer.
    pointermove(card, { target, pointerType }) {
      if (pointerType === "touch" || target === hovered) return;
      hovered = target;
      light(target.dataset.masks ? target : held);
    },
    pointerleave() {
      hovered = null;
      light(held);
    },
    focusin(card, { target }) {
      if (target.dataset.masks && target.matches(":focus-visible")) hold(target);
    },
    focusout(card, { target, relatedTarget }) {
      if (target === held) hold(null);
      if (card.popover && relatedTarget && !card.contains(relatedTarget)) enlarge(card, false);
    },
    keydown(card, event) {
      const { target, key } = event, step = { ArrowRight: 1, ArrowLeft: -1 }[key];
      if (target.matches("textarea") || event.altKey || event.ctrlKey || event.metaKey) return;
      const stops = [...card.querySelectorAll(".photo, .line:not([hidden]) [data-masks]")];
      if (step) stops.at((stops.indexOf(target) + step) % stops.length).focus({ focusVisible: true });
      else if (["Enter", " "].includes(key) && stops.includes(target)) target.click();
      else return;
      event.preventDefault();
    },
  };

  addEventListener("keydown", ({ key, target }) => {
    if (key !== "Escape" || target.matches("textarea")) return;
    const large = document.querySelector(".panocap:popover-open");
    if (lit) hold(null);
    else if (large) enlarge(large, false);
  }, { capture: true });

  // Only cards near the screen are drawn, which keeps a search quick.
  const watcher = new IntersectionObserver(entries => {
    for (const { target } of entries.filter(entry => entry.isIntersecting)) {
      watcher.unobserve(target);
      draw(target);
    }
  }, { rootMargin: "50%" });

  customElements.define("panocap-viewer", class extends HTMLElement {
    connectedCallback() {
      const card = this.parentNode;
      if (!card.querySelector("canvas")) {
        card.querySelector(".frame").append(document.createElement("canvas"));
        for (const [type, listener] of Object.entries(listeners)) card.addEventListener(type, event => listener(card, event));
        for (const mark of card.querySelectorAll("mark")) mark.style.setProperty("--colour", colourOf(mark));
      }
      if (card.contains(lit)) hold(null);
      watcher.observe(card);
    }
  });
}
