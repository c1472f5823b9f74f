// Strings become text nodes and never markup, since names come from jobs.
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.flat().filter(Boolean));
  return made;
}

export function withCode(text) {
  return text.split("`").map((part, index) => (index % 2 ? element("code", "", part) : part));
}

// Leaves what has not changed alone, so that a selection in it survives.
export function fill(id, children) {
  const parent = document.getElementById(id);
  children.forEach((child, index) => {
    const old = parent.children[index];
    if (old?.querySelector("details")?.open) child.querySelector("details")?.setAttribute("open", "");
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild.remove();
}

const short = (value) => Number(value.toPrecision(3));

function bytes(value) {
  const power = Math.max(Math.floor(Math.log2(value || 1) / 10), 0);
  return `${short(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function seconds(value) {
  if (value < 1) return `${short(value * 1000)} ms`;
  if (value < 120) return `${Math.round(value)} s`;
  return value < 7200 ? `${Math.round(value / 60)} min` : `${short(value / 3600)} h`;
}

export const format = {
  ratio: (value) => `${value >= 0.1 ? Math.round(value * 100) : Number((value * 100).toPrecision(2))}%`,
  per_second: (value) => `${short(value)}/s`,
  bytes,
  seconds,
};
