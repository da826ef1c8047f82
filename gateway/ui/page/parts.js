// The pieces that views are made of. A tone is good, warn, bad, accent or plain.

import { h } from "./dom.js";
import { age, clock, instant, number } from "./format.js";
import { exactName } from "./invisible.js";
import { href, hrefWith } from "./route.js";

export const badge = (tone, text) => h(`span.badge.${tone}`, text);

export const muted = (...text) => h("span.muted", ...text);

export const link = (name, params, ...text) => h("a", { href: href(name, params) }, ...text);

export const pathLink = (name, path) => h("a.path", { href: href(name, { path }) }, exactName(path));

export const sessionLink = (id) => link("session", { id }, id);

export const ago = (time) => h("span", { title: instant(time) }, `${age(time)} ago`);

export const empty = (title, ...hint) => h("div.empty", h("strong", title), hint.length > 0 && h("p", ...hint));

export const card = (title, ...body) => h("section.card", title && h("h2", title), ...body);

/** Makes a list of [name, value], and skips any row that is false. */
export const facts = (...rows) => h("dl.facts", rows.filter(Boolean).map(([name, value]) => [h("dt", name), h("dd", value)]));

/** Makes a table. A column is [heading, cell(item), class]. On a narrow screen each cell shows its own heading. */
export function table(items, ...columns) {
  return h("table",
    h("thead", h("tr", columns.map(([heading, , kind = ""]) => h(`th.${kind}`, { scope: "col" }, heading)))),
    h("tbody", items.map((item) => h("tr", columns.map(([heading, cell, kind = ""]) => {
      const content = cell(item);
      return h(`td.${kind}`, { "data-label": heading.textContent ?? heading }, content === "" ? null : content);
    })))));
}

export const pageLink = (rel, text, changes) => (changes ? h("a.button", { rel, href: hrefWith(changes) }, text) : h("span.button", text));

/** Makes the foot of a screenful. A long list is fetched less often, and then this says how old it is. */
export function pager({ items, offset, size, found, total, as_of: asOf }) {
  return h("div.pager",
    muted(`${number(offset + 1)}–${number(offset + items.length)} of ${number(found)}`,
      found < total && ` found among ${number(total)}`,
      Date.now() - Date.parse(asOf) > 2500 && `, as of ${clock(asOf)}`),
    found > size && [
      pageLink("prev", "Previous", offset > 0 && { offset: Math.max(0, offset - size) }),
      pageLink("next", "Next", offset + size < found && { offset: offset + size })]);
}

export const nothingFound = (q) => empty(`Nothing matches “${q}”`);

/** Makes a title that leads back to a list. */
export const under = (name, text, title) => [h("a", { href: href(name), rel: "up" }, text), muted(" › "), title];
