// Builds DOM elements and formats numbers for the rest of the page.

// Makes an element. Strings become text nodes and never markup, since names come from jobs. Falsy children are skipped.
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.flat().filter(Boolean));
  return made;
}

// Sets the key by which update.js matches the element with its earlier version.
export function keyed(made, key) {
  made.dataset.key = key;
  return made;
}

// Sets the CSS variables for the element's colour and, if it is a bar, for its width.
export function coloured(made, colour, share) {
  made.style.setProperty("--cause", colour);
  if (share !== undefined) made.style.setProperty("--share", `${Math.round(100 * share)}%`);
  return made;
}

export const link = (text, href) => Object.assign(element("a", "", text), { href, rel: "noreferrer" });

function copyable(text) {
  const button = element("button", "copy");
  button.ariaLabel = `Copy ${text}`;
  // The newer clipboard interface exists only over HTTPS, and most exporters are reached without it.
  button.onclick = () => {
    getSelection().selectAllChildren(button.previousSibling);
    document.execCommand("copy");
  };
  return [element("code", "", text), button];
}

// Turns each part of the text between backticks into code with a button that copies it.
export const withCode = (text) => text.split("`").flatMap((part, index) => (index % 2 ? copyable(part) : part));

export const list = (lines) => lines.length > 0 && element("ul", "", lines.map((line) => element("li", "", withCode(line))));

const short = (value) => Number(value.toPrecision(3));

function bytes(value) {
  const power = Math.max(Math.floor(Math.log2(value || 1) / 10), 0);
  return `${short(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function seconds(value) {
  if (value === 0) return "0 s";
  if (value < 1) return `${short(value * 1000)} ms`;
  if (value < 120) return `${Math.round(value)} s`;
  return value < 7200 ? `${Math.round(value / 60)} min` : `${short(value / 3600)} h`;
}

export const format = {
  ratio: (value) => `${value >= 0.01 ? Math.round(value * 100) : Number((value * 100).toPrecision(2))}%`,
  per_second: (value) => `${short(value)}/s`,
  // Times are in the node's zone, as they are in its reports.
  clock: (at, zone) => `${new Date(1000 * (at + zone.seconds)).toISOString().slice(0, 16).replace("T", " ")} ${zone.name}`,
  bytes,
  seconds,
};
