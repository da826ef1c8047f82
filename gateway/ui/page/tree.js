// The tree: a directory's entries or a file's contents, beside who wrote it and who may.

import { h } from "./dom.js";
import { count, hexDump, instant, number, size } from "./format.js";
import { exactLines, exactName } from "./invisible.js";
import { ago, badge, card, empty, facts, link, muted, nothingFound, pager, sessionLink, table } from "./parts.js";
import { href } from "./route.js";

function crumbs({ path = "/" }) {
  const names = path.split("/").filter(Boolean);
  return ["Tree", ...names].map((name, depth) => {
    const target = { href: href("tree", { path: `/${names.slice(0, depth).join("/")}` }), rel: depth === names.length - 1 && "up" };
    return [depth > 0 && muted(" / "), depth === names.length ? exactName(name) : h("a", target, exactName(name))];
  });
}

function entries({ entries: list, cut }, q) {
  const stopped = cut && h("div.pager", muted(`The search stopped after ${number(list.total)} names. Search in a directory further down.`));
  if (list.found === 0) {
    return [q?.trim() ? nothingFound(q) : empty("Nothing is here", "Try ", h("code", "chubby put /greeting hello")), stopped];
  }
  return [
    table(list.items,
      ["Name", (e) => [h(`a.path.${e.is_dir ? "directory" : "file"}`, { href: href("tree", { path: e.path }) }, exactName(e.name)), " ", e.stat?.ephemeral && badge("accent", "ephemeral")]],
      ["Size", (e) => !e.is_dir && e.stat && size(e.stat.size), "number"],
      ["Modified", (e) => e.stat?.modified && ago(e.stat.modified), "time"],
      ["By", (e) => e.stat?.modified_by]),
    pager(list),
    stopped,
  ];
}

function contents({ stat, text, base64, cut }) {
  if (stat.size === 0) return empty("The file is empty");
  return [
    h(base64 ? "pre.bytes" : "pre", { tabindex: 0 }, base64 ? hexDump(base64) : exactLines(text)),
    cut && h("div.pager", muted(`This is the beginning of ${size(stat.size)}; `, h("code", "chubby cat"), " prints it all.")),
  ];
}

function about({ path, stat, usage }) {
  return card(stat.is_dir ? "Directory" : "File", facts(
    !stat.is_dir && ["Size", size(stat.size)],
    usage && ["In all", `${count(usage.nodes, "node")}, ${size(usage.bytes)}`],
    usage?.quota && ["Quota", size(usage.quota)],
    stat.modified && [stat.is_dir ? "Made" : "Modified", instant(stat.modified)],
    stat.modified_by && ["By", stat.modified_by],
    !stat.is_dir && ["Generation", stat.generation],
    stat.ephemeral && ["Ephemeral", ["with session ", sessionLink(stat.owner)]],
    ["See also", [link("history", { path }, "History"), " · ", link("lock", { path }, "Lock")]]));
}

function lists(rule) {
  const names = (list) => (list.length ? list.map((name) => badge("plain", name === "*" ? "everyone" : name)) : muted("administrators only"));
  if (rule.hidden) return [["Lists", muted("hidden from you")]];
  return [["Read", names(rule.read)], ["Write", names(rule.write)], ["Admin", names(rule.admin)]];
}

const ruleFacts = (label, rule) => facts([label, h("a.path", { href: href("tree", { path: rule.path }) }, exactName(rule.path || "/"))], ...lists(rule));

export const tree = {
  title: crumbs,
  filters: [{ name: "q", label: "Search all names below" }],
  render: (node, { q }) => h("div.split",
    card(null, node.entries ? entries(node, q) : contents(node)),
    h("aside",
      about(node),
      node.rule && card("Access", ruleFacts("Rule of", node.rule)),
      node.rules?.length > 0 && card("Rules below", node.rules.map((rule) => ruleFacts("Path", rule))))),
};
