// Numbers, sizes and times, for people.

const grouped = new Intl.NumberFormat("en");

export const number = (n) => grouped.format(n);

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export function size(bytes) {
  for (const [unit, scale] of [["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10]]) {
    if (bytes >= scale) return `${(bytes / scale).toFixed(1)} ${unit}`;
  }
  return `${bytes} B`;
}

/** Gives the two largest units, as in "3h 12m". */
export function duration(ms) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))}ms`;
  const s = Math.floor(ms / 1000);
  const parts = [[Math.floor(s / 86400), "d"], [Math.floor(s / 3600) % 24, "h"], [Math.floor(s / 60) % 60, "m"], [s % 60, "s"]];
  const first = parts.findIndex(([n]) => n > 0);
  return parts.slice(first, first + 2).filter(([n]) => n > 0).map((part) => part.join("")).join(" ");
}

export const age = (time) => duration(Math.max(1000, Date.now() - Date.parse(time)));

/** Gives a time in the browser's zone, as in "2027-01-31 14:00:07". */
export function instant(time) {
  const date = new Date(time);
  return new Date(date - date.getTimezoneOffset() * 60000).toISOString().slice(0, 19).replace("T", " ");
}

export const clock = (time) => instant(time).slice(11);

/** Gives bytes as `hexdump -C` does. */
export function hexDump(base64) {
  const hex = (n, digits) => n.toString(16).padStart(digits, "0");
  return atob(base64).match(/[^]{1,16}/g).map((bytes, line) => {
    const codes = [...bytes].map((c) => hex(c.charCodeAt(0), 2)).join(" ");
    return `${hex(line * 16, 6)}  ${codes.padEnd(47)}  ${bytes.replace(/[^ -~]/g, ".")}`;
  }).join("\n");
}
