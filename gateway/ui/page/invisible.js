// Spelling out the characters that a reader could not see.

// These would hide in a name, pass for a space, or turn the text around them backwards. The joiners and the emoji
// selector are left alone after a character that they may shape.
const invisible = /(?![ \t\n]|(?<=[^\0-\x7f])[\u200c\u200d\ufe0f])[\p{Cc}\p{Z}\p{Default_Ignorable_Code_Point}]/gu;

function escaped(character) {
  const hex = character.codePointAt(0).toString(16).padStart(4, "0");
  return { "\t": "\\t", "\n": "\\n", "\r": "\\r" }[character] ?? (hex.length > 4 ? `\\u{${hex}}` : `\\u${hex}`);
}

const allEscaped = (text) => [...text].map(escaped).join("");

/** Is for any text. It leaves spaces, tabs and line feeds. */
export const spelledOut = (text) => text.replace(invisible, escaped);

/** Is for a path, a name or a note. It leaves only a single space between two words. */
export const exactName = (text = "") => text.replace(/[ \t\n]+/g, (run, at) =>
  (run === " " && (text[at - 1] ?? "/") !== "/" && (text[at + 1] ?? "/") !== "/" ? run : allEscaped(run)));

/** Is for a file's contents. It spells out the blanks that end a line. */
export const exactLines = (text) => text.replace(/[ \t]+/g, (run, at) => ((text[at + run.length] ?? "\n") === "\n" ? allEscaped(run) : run));
