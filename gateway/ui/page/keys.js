// The keyboard. index.html lists the keys for the user.

const $ = (selector) => document.querySelector(selector);

function moveRow(step) {
  const rows = [...document.querySelectorAll("#view tbody tr")].filter((row) => row.querySelector("a"));
  const now = rows.indexOf(document.activeElement.closest("tr"));
  rows[Math.max(0, Math.min(rows.length - 1, now + step))]?.querySelector("a").focus();
}

const actions = {
  "/": () => $("#filters input")?.select(),
  "?": () => $("#keys").showModal(),
  j: () => moveRow(1),
  k: () => moveRow(-1),
  n: () => $("a[rel=next]")?.click(),
  p: () => $("a[rel=prev]")?.click(),
  u: () => $("a[rel=up]")?.click(),
};

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || $("#keys").open) return;
  let action = actions[event.key];
  if (event.target.matches("input")) {
    action = { Escape: () => event.target.blur(), ArrowDown: () => moveRow(1), Enter: () => moveRow(1) }[event.key];
  } else if (event.target.matches("select")) {
    return;
  } else if (/^[1-5]$/.test(event.key)) {
    action = () => $(`nav a:nth-child(${event.key})`).click();
  }
  if (action) {
    event.preventDefault();
    action();
  }
}

export function listenToKeys() {
  document.addEventListener("keydown", onKey);
  $("#help").addEventListener("click", actions["?"]);
}
