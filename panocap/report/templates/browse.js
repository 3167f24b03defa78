// Searches cards, and shows a page of them at a time. The choices are kept in the address.
const CARDS_ON_A_PAGE = 24;
const cards = [...document.querySelector("#cards").content.children];
const main = document.querySelector("main"), choices = document.querySelector("#choices");
const counted = number => number.toLocaleString("en");

// `choose` gets the form's values, and returns the cards to show. `prepare` readies one of them.
function browse(choose, prepare) {
  const [previous, place, next] = document.querySelector("#pages").children;
  let matching = [], page = 1;

  function turnTo(wanted) {
    const last = Math.max(1, Math.ceil(matching.length / CARDS_ON_A_PAGE));
    page = Math.max(1, Math.min(wanted, last));
    const shown = matching.slice((page - 1) * CARDS_ON_A_PAGE, page * CARDS_ON_A_PAGE);
    shown.forEach(prepare);
    for (const card of main.children) card.popover = null;
    main.replaceChildren(...shown);
    place.textContent = `Page ${page} of ${last}`;
    [previous.disabled, next.disabled, place.parentNode.hidden] = [page === 1, page === last, last === 1];
  }

  function arrange(wanted) {
    const values = Object.fromEntries(new FormData(choices));
    // In scripts with spaces, a search matches the start of a word: "man" does not find "woman".
    const patterns = values.search.normalize().split(/\s+/).filter(Boolean).map(word =>
      new RegExp(`(?<!\\p{Cased})${word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}`, "iu"));
    matching = choose(values).filter(card => {
      if (!patterns.length) return true;
      const parts = card.querySelectorAll(".line:not([hidden]) .caption, textarea, .things, .reference, .error, .title");
      const text = [...parts].map(part => part.value ?? part.textContent).join("\n").normalize();
      return patterns.every(pattern => pattern.test(text));
    });
    document.querySelector("#count").textContent = `${counted(matching.length)} of ${counted(cards.length)} photos`;
    turnTo(wanted);
  }

  function remember() {
    const address = new URLSearchParams([...new FormData(choices), ["page", page]]);
    history.replaceState(null, "", `${location.href.split("#")[0]}#${address}`);
  }

  function restore() {
    const address = new URLSearchParams(location.hash.slice(1));
    if (!address.has("page")) return false;
    for (const field of choices.elements) {
      const value = address.get(field.name);
      if (field.type === "checkbox") field.checked = value !== null;
      else if (!field.options || [...field.options].some(option => option.value === value)) field.value = value ?? "";
    }
    arrange(parseInt(address.get("page")) || 1);
    choices.scrollIntoView();
    return true;
  }

  // Moves the focus to another photo, which is large if this one was.
  function step(card, by) {
    const photos = matching.filter(each => each.querySelector(".photo")), wasLarge = card?.popover;
    const other = card ? photos[photos.indexOf(card) + by] : main.querySelector("figure:has(.photo)");
    if (!other) return;
    if (!main.contains(other)) {
      turnTo(Math.floor(matching.indexOf(other) / CARDS_ON_A_PAGE) + 1);
      remember();
    }
    other.querySelector(".photo").focus({ preventScroll: true, focusVisible: true });
    other.scrollIntoView({ block: "nearest" });
    if (wasLarge) other.querySelector(".photo").click();
  }

  for (const [button, by] of [[previous, -1], [next, 1]]) {
    button.addEventListener("click", () => {
      turnTo(page + by);
      remember();
      main.querySelector(".photo")?.focus({ preventScroll: true });
      choices.scrollIntoView();
    });
  }
  main.addEventListener("keydown", event => {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!by || event.target.matches("textarea")) return;
    event.preventDefault();
    step(event.target.closest("figure"), by);
  });
  choices.addEventListener("input", ({ target }) => {
    if (target.name !== "plain") arrange(1);
    remember();
  });
  choices.addEventListener("submit", event => {
    event.preventDefault();
    step();
  });
  addEventListener("hashchange", restore);
  if (!restore()) arrange(1);
  return step;
}

function save(name, text) {
  const href = URL.createObjectURL(new Blob([text]));
  Object.assign(document.createElement("a"), { href, download: name }).click();
}
