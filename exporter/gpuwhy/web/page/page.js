// Fetches the overview every few seconds while the page is visible, and draws each section from it.

import { drawCharts } from "./charts.js";
import { element, format, list, withCode } from "./elements.js";
import { gpuCards } from "./gpus.js";
import { refreshJobs } from "./jobs.js";
import { returnToThePlace } from "./place.js";
import { fill, keepingThePlace } from "./update.js";

const EVERY_MS = 2500;
const TIMEOUT_MS = 5000;

// Host-wide averages can hide what holds one job back, so a stage that limits a GPU also shows the verdict's evidence.
function stage({ name, figures, limits, evidence }) {
  return element(
    "li",
    limits.length ? "stage limiting" : "stage",
    element("h3", "", name),
    limits.length > 0 && element("p", "verdict", `Limits GPU ${limits.join(", ")}`),
    evidence && element("p", "evidence", withCode(`GPU ${limits[0]}: ${evidence}`)),
    figures.length > 0 && element("p", "quiet", `${limits.length ? "Whole host: " : ""}${figures.join(", ")}`),
  );
}

function sources(all, blindSpots) {
  const inState = (...states) => all.filter(({ state }) => states.includes(state));
  const explained = ({ name, state, reason }) => `${name}: ${state}${reason && `, ${reason}`}`;
  const troubles = inState("denied", "failed", "stale", "starting").map(explained);
  const absent = inState("absent");
  const summary = element("summary", "", `${absent.length} with nothing to read here`);
  return [
    element("div", "", list([...troubles, ...blindSpots.map((spot) => `Cannot see ${spot}`)])),
    element("p", "quiet", `Answering: ${inState("ok").map(({ name }) => name).join(", ") || "none"}`),
    element("div", "", element("details", "", summary, list(absent.map(explained)))),
  ];
}

function banner(id, text) {
  const shown = document.getElementById(id);
  shown.hidden = !text;
  if (shown.textContent !== text) shown.textContent = text;
}

function show(overview) {
  fill("about", [`${overview.host} · ${overview.version} · means over ${overview.window_seconds} s`]);
  banner("replayed", overview.replayed && `Not this machine. ${overview.replayed}`);
  banner("unreachable", overview.unreachable.map((text) => `A GPU driver cannot be reached: ${text}.`).join(" "));
  fill("stages", overview.stages.map(stage));
  fill("left-out", overview.left_out ? [element("p", "quiet", withCode(overview.left_out))] : []);
  fill("gpus", gpuCards(overview));
  document.getElementById("lost").parentElement.hidden = !overview.gpus.length;
  fill("sources", sources(overview.sources, overview.blind_spots));
  drawCharts(overview.trend);
}

let freshAt;

async function refresh() {
  let problem = "";
  try {
    // The URL is built without the password that the page's own address may hold, since fetch() refuses such a URL.
    const url = new URL("page/overview.json", location.origin + location.pathname);
    const answer = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!answer.ok) throw new Error(`status ${answer.status}`);
    const overview = await answer.json();
    if (overview.is_current) freshAt = format.clock(Date.now() / 1000, overview.zone);
    else problem = overview.replayed ? "The recording has ended." : "The exporter's readings have stopped.";
    // A restarted exporter has no GPUs at first. Showing that would close the folds and lose the reader's place.
    const isStarting = !overview.gpus.length && overview.sources.some(({ state }) => state === "starting");
    if (isStarting && document.querySelector("#gpus h3")) problem = "The exporter is taking its first readings.";
    else keepingThePlace(() => show(overview));
    refreshJobs(overview).then(returnToThePlace);
  } catch {
    problem = "The exporter does not answer.";
  }
  const since = freshAt ? ` This is from ${freshAt}.` : "";
  keepingThePlace(() => banner("stale", problem && `Stale. ${problem}${since}`));
  document.body.classList.toggle("stale", Boolean(problem));
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, EVERY_MS);
}

document.addEventListener("visibilitychange", () => document.hidden || refresh());
keepFresh();
