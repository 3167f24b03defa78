// The report's gallery. Only the first cards that match are in the page.
addEventListener("DOMContentLoaded", () => {
  const STEP = 12, main = document.querySelector("main"), form = document.querySelector("form");
  const more = document.querySelector("#more"), count = document.querySelector("#count");
  const texts = (figure, selector) => [...figure.querySelectorAll(selector)].map(part => part.textContent);
  const cards = [...main.children].map(figure => ({
    figure,
    scores: JSON.parse(figure.dataset.scores),
    captions: texts(figure, ".line"),
    text: texts(figure, ".line, .reference, .title").join("\n").toLowerCase(),
  }));
  let matching = [];

  function showMore() {
    for (const { figure } of matching.slice(main.children.length, main.children.length + STEP)) {
      makeCurrent(figure, form.elements.method.value);
      main.append(figure);
    }
    more.hidden = main.children.length === matching.length;
  }

  function arrange() {
    const { search, method, baseline, keep, order } = Object.fromEntries(new FormData(form));
    const wanted = search.toLowerCase().split(/\s+/);
    const gain = card => card.scores[method] - (card.scores[baseline] ?? 0);
    const differ = card => card.captions[method] !== card.captions[baseline];
    const kept = {
      all: () => true,
      differ,
      same: card => !differ(card),
      wins: card => gain(card) > 0,
      loses: card => gain(card) < 0,
    }[keep];
    const rank = { gain, loss: card => -gain(card), gap: card => Math.abs(gain(card)) }[order];
    matching = cards
      .filter(card => kept(card) && wanted.every(word => card.text.includes(word)))
      .sort((a, b) => rank(b) - rank(a));
    count.textContent = `Matching: ${matching.length.toLocaleString("en")}`;
    main.replaceChildren();
    showMore();
  }

  form.addEventListener("input", arrange);
  form.addEventListener("submit", event => event.preventDefault());
  more.addEventListener("click", showMore);
  arrange();
});
