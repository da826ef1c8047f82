// Shows the view that the address names, and keeps it and the cell's health up to date.
//
// A view has title(params), filters and render(data, params). Its data comes from api/NAME, which is given all of its
// parameters but those listed in local.

import { ask, isOutage, takeKey } from "./api.js";
import { cell, verdict } from "./cell.js";
import { h, update } from "./dom.js";
import { clock } from "./format.js";
import { history as historyView } from "./history.js";
import { listenToKeys } from "./keys.js";
import { lock, locks } from "./locks.js";
import { badge, card, empty } from "./parts.js";
import { currentRoute, hrefWith } from "./route.js";
import { session, sessions } from "./sessions.js";
import { tree } from "./tree.js";

const views = new Map(Object.entries({ cell, locks, lock, tree, sessions, session, history: historyView }));
const refreshMs = 1000;
const graceMs = 3000; // an answer that is this much later than usual is overdue
const typingMs = 120;

const $ = (id) => document.getElementById(id);

let health = {}; // the last answer about the cell: { data } or { error }
let outageAt = -Infinity; // when that last was bad, on performance.now()
let shown; // { view, params, refining, stop }, and once there has been an answer { data, askedAt, at, due, drawnAt } or { error }

/** Asks again and again until the signal aborts. A hidden tab asks nothing. */
async function poll(name, params, signal, onAnswer) {
  let times = [0, 0, 0]; // that the last answers took
  for (;;) {
    if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    const askedAt = performance.now();
    const answer = await ask(name, params, signal);
    if (signal?.aborted) return;
    // A view that is slow to make, such as a filter that few records pass, is asked for less often. It is slow every
    // time, unlike one that has waited out a fail-over, and is then most likely to change.
    times = [...times.slice(1), answer.data && name !== "cell" ? performance.now() - askedAt : 0];
    const usual = Math.min(...times);
    const pause = Math.max(refreshMs, Math.min(5 * refreshMs, 10 * usual));
    onAnswer({ ...answer, askedAt, due: Date.now() + pause + 2 * usual + graceMs });
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}

/** Returns [tone, a word or two, a sentence], or nothing before the first answer. */
function condition() {
  switch (health.error?.code) {
    case undefined: return health.data && verdict(health.data);
    case "no_key": return ["bad", "Locked", "This page needs its secret. Open the address that chubby ui printed."];
    case "wrong_key": return ["bad", "Locked", "This page's secret is wrong, or from an earlier run. Open the whole address that chubby ui last printed."];
    case "no_server": return ["bad", "Disconnected", "chubby ui does not answer. This page goes on when it is back."];
    default: return ["bad", "Unreachable", `No member of the cell answers: ${health.error.message}.`];
  }
}

function body() {
  const { view, data, error, params } = shown;
  if (error && !isOutage(error)) {
    const title = { not_found: "Nothing is at this path", permission_denied: "You may not see this" }[error.code];
    return card(null, empty(title ?? "This cannot be shown", error.message));
  }
  return data ? view.render(data, params) : card(null, empty(error || health.error ? "Waiting for the cell" : "Loading…"));
}

function draw() {
  const [tone, word, sentence] = condition() ?? ["plain", "Connecting"];
  const saysSoItself = shown.view === cell && !health.error;
  const failing = shown.error && isOutage(shown.error);
  // The cell can be healthy well before the view's own request has got through.
  const behind = shown.view !== cell && Boolean(shown.data) && (shown.askedAt < outageAt || Date.now() > shown.due);
  const stale = failing || behind || (tone === "bad" && !saysSoItself);
  const alarm = tone === "bad" ? [h("strong", word), sentence] : [h("strong", "Not updating"), shown.error?.message];
  update($("health"), badge(tone, word));
  update($("alarm"), stale && h("p", alarm, shown.data && ` What you see is from ${clock(shown.at)}.`));
  $("view").classList.toggle("stale", stale);
  $("view").setAttribute("aria-busy", !shown.data && !shown.error);
  document.title = `${tone === "bad" || tone === "warn" ? `${word} · ` : ""}${$("title").textContent} · Chubby`;
  // While a search is on its way, the last one's results stay. So do stale ones, whose ages and bars must not grow.
  const stays = shown.data ? stale && shown.drawnAt === shown.at : shown.refining && !shown.error;
  if (!stays) update($("view"), body());
  shown.drawnAt = shown.at;
}

function take({ data, error, askedAt, due }) {
  Object.assign(shown, { error }, data && { data, askedAt, due, at: Date.now() });
  draw();
}

function control({ name, label, options }, params) {
  const value = params[name] ?? "";
  const attributes = { name, "aria-label": label };
  // A bookmark may have a value that the menu lacks.
  const choices = options && (options.some(([known]) => known === value) ? options : [...options, [value, value]]);
  const element = choices
    ? h("select", attributes, choices.map(([known, text]) => h("option", { value: known }, text)))
    : h("input", { ...attributes, type: "search", placeholder: label, autocomplete: "off", spellcheck: "false" });
  element.value = value;
  let timer;
  element.addEventListener("input", () => {
    history.replaceState(null, "", hrefWith({ [name]: element.value, offset: "", before: "" }));
    clearTimeout(timer);
    timer = setTimeout(() => element.isConnected && load(true), typingMs);
  });
  return element;
}

function load(refining) {
  shown?.stop.abort();
  const { name, params } = currentRoute();
  const view = views.get(name) ?? cell;
  shown = { view, params, refining, stop: new AbortController() };
  update($("title"), view.title(params));
  if (view === cell) return take(health);
  const asked = Object.fromEntries(Object.entries(params).filter(([key]) => !view.local?.includes(key)));
  poll(name, asked, shown.stop.signal, take);
  draw();
}

function navigate() {
  takeKey();
  load(false);
  $("filters").replaceChildren(...shown.view.filters.map((filter) => control(filter, shown.params)));
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash.startsWith(`#/${currentRoute().name}`) ? "page" : null;
  }
  scrollTo(0, 0);
}

function keepTheme() {
  const root = document.documentElement;
  const systemIsDark = () => matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = localStorage.getItem("theme") ?? "";
  $("theme").addEventListener("click", () => {
    // A second click goes back to following the system.
    root.dataset.theme = root.dataset.theme ? "" : systemIsDark() ? "light" : "dark";
    localStorage.setItem("theme", root.dataset.theme);
  });
}

keepTheme();
listenToKeys();
addEventListener("hashchange", navigate);
navigate();
poll("cell", {}, null, (answer) => {
  health = answer;
  if (condition()[0] === "bad") outageAt = performance.now();
  if (shown.view === cell) take(answer);
  else draw();
});
