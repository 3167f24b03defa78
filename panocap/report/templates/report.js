// The report: copying its tables, the paired test of two rows, and the gallery of two methods.
for (const button of document.querySelectorAll(".files button")) {
  const { name, files } = button.parentNode.dataset, status = button.parentNode.querySelector("output");
  button.addEventListener("click", async () => {
    const text = JSON.parse(files)[button.value];
    if (button.name === "save") return save(`${name}.${button.value}`, text);
    try {
      await navigator.clipboard.writeText(text);
      status.value = "Copied.";
    } catch {
      status.value = "This browser does not let the page copy. Save the table instead.";
    }
  });
}

// A link would replace the gallery's choices in the address.
document.querySelector("nav").addEventListener("click", event => {
  if (!event.target.hash) return;
  event.preventDefault();
  const part = document.querySelector(event.target.hash);
  part.tabIndex = -1;
  part.focus({ preventScroll: true });
  part.scrollIntoView();
});

const signed = (number, decimals) => (number > 0 ? "+" : "") + number.toFixed(decimals);

for (const form of document.querySelectorAll(".pair")) {
  const tests = JSON.parse(form.dataset.tests), body = form.nextElementSibling.querySelector("tbody");
  const compare = () => {
    const [first, second] = [...form.elements].map(select => Number(select.value));
    // A pair is stored once, with the earlier row first.
    const sign = Math.sign(second - first), pair = sign > 0 ? `${first} ${second}` : `${second} ${first}`;
    body.replaceChildren();
    for (const [measure, mean, low, high, p, verdict] of tests[pair] ?? []) {
      const bounds = [sign * low, sign * high].sort((a, b) => a - b).map(bound => bound.toFixed(2));
      const lead = { supported: sign, contradicted: -sign }[verdict];
      const words = lead ? `the first is ${lead > 0 ? "better" : "worse"}` : verdict;
      const row = body.insertRow(measure === "CIDEr" ? 0 : -1);
      for (const text of [measure, words, signed(sign * mean, 2), bounds.join(" to "), p]) {
        Object.assign(row.insertCell(), { textContent: text, className: row.cells.length > 2 ? "right" : "" });
      }
    }
    if (!body.rows.length) body.insertRow().insertCell().textContent = "Choose two different rows.";
  };
  form.addEventListener("input", compare);
  compare();
}

const scores = new Map(cards.map(card => [card, JSON.parse(card.dataset.scores)]));
const { search, method, baseline, keep, order } = choices.elements;
const score = card => scores.get(card)[method.value];
const gain = card => score(card) - scores.get(card)[baseline.value];
const isAlone = () => ["", method.value].includes(baseline.value);

browse(() => {
  // Without a second method there are no wins and gaps, so those choices are not offered.
  for (const option of choices.querySelectorAll("[data-of-two]")) option.disabled = isAlone();
  if (order.selectedOptions[0].disabled) order.value = order.value === "loss" || keep.value === "loses" ? "worst" : "best";
  if (keep.selectedOptions[0].disabled) keep.value = "all";
  for (const card of cards) {
    card.querySelectorAll(".line").forEach((line, place) => {
      line.hidden = ![method.value, baseline.value].includes(`${place}`);
      line.classList.toggle("current", method.value === `${place}`);
    });
  }
  const differ = card => new Set([...card.querySelectorAll(".line:not([hidden]) .caption")].map(each => each.textContent)).size > 1;
  const isKept = {
    all: () => true,
    differ,
    same: card => !differ(card),
    wins: card => gain(card) > 0,
    loses: card => gain(card) < 0,
  }[keep.value];
  const rank = { gain, loss: card => -gain(card), gap: card => Math.abs(gain(card)), best: score, worst: card => -score(card) }[order.value];
  return cards.filter(isKept).sort((a, b) => rank(b) - rank(a));
}, card => {
  card.querySelector(".photo").alt = card.querySelector(".current .caption").textContent;
  card.querySelector(".gap").textContent = isAlone() ? "" : `Gap: ${signed(gain(card), 1)}`;
  // The search covers the references, so it must show them.
  card.querySelector("details")?.toggleAttribute("open", Boolean(search.value.trim()));
});
