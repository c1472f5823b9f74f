// Builds a card with the verdict of each GPU, or one that explains why no GPU can be seen.

import { coloured, element, format, keyed, link, list, withCode } from "./elements.js";

function owner({ id, user, hpc_job, workload_namespace, workload_pod, workload_container }) {
  const pod = [workload_namespace, workload_pod].filter(Boolean).join("/");
  return [user, hpc_job && `Slurm job ${id}`, pod, workload_container];
}

// Shows a line of the job's code. The line does not go through withCode(), since its backticks mark no commands.
function place({ file, line, function: name, source, share, thread }) {
  const whose = thread === "main" ? "the main thread's" : "the workers'";
  const where = element("span", "", `${file.split("/").pop()}:${line} in ${name}`);
  where.title = file;
  const about = element("div", "quiet", where, `, ${format.ratio(share)} of ${whose} time`);
  return keyed(element("div", "place", about, source && element("code", "", source)), `${file}:${line}`);
}

// Draws the bar that shows where the GPU's peak FLOPS go, with its key and its fix.
function peak({ peak: shares, peak_action: action }, partsOfThePeak) {
  const parts = Object.entries(partsOfThePeak);
  const bar = parts.map(([part, [, colour]]) => coloured(element("span"), colour, shares[part]));
  const key = parts.map(([part, [name, colour]]) =>
    coloured(element("span", "", `${name} ${Math.round(100 * shares[part])}%`), colour),
  );
  const step = action && element("p", "quiet", withCode(action));
  return element("div", "peak", element("div", "quiet", "Its peak FLOPS go to:"), element("div", "parts", bar), element("div", "key quiet", key), step);
}

function finding(it, isAlone, isDown, colours) {
  const details = [
    !isAlone && it.lost_ratio > 0 && `${format.ratio(it.lost_ratio)} of the time`,
    it.phase === "evaluating" && "while evaluating",
    it.subsystem !== "none" && `${it.confidence} confidence`,
  ].filter(Boolean);
  const [first, ...others] = it.steps;
  const more = [list(others), ...it.links.map((href) => element("p", "", link(href, href)))].filter(Boolean);
  const made = element(
    "div",
    "finding",
    element("p", "verdict", it.cause === "unknown" && !isDown ? `Cannot tell: ${it.title}` : it.title),
    details.length > 0 && element("div", "quiet", details.join(", ")),
    it.code.map(place),
    list(it.evidence),
    first && element("p", "action", element("b", "", "Do: "), withCode(first)),
    more.length > 0 && element("details", "more", element("summary", "", "What else to try, and to read"), more),
    it.speedup_limit && element("p", "", `Up to ${it.speedup_limit} times faster`),
  );
  return keyed(coloured(made, colours[it.cause]), `${it.cause} ${it.pattern}`);
}

function card(gpu, { colours, peak_parts, down }) {
  const [isAlone, isDown] = [gpu.findings.length === 1, down.includes(gpu.gpu)];
  const about = [gpu.model.replace(/^NVIDIA /, ""), ...gpu.workloads.flatMap(owner)];
  about.push(gpu.job && `${gpu.job.name} (pid ${gpu.job.pid})`);
  const more = [
    ...gpu.remarks.map((each) => `Also: ${each}`),
    gpu.ruled_out.length > 0 && `Ruled out: ${gpu.ruled_out.join(", ")}`,
    ...gpu.blind_spots.map((each) => `Cannot see: ${each}`),
  ].filter(Boolean);
  const busy = gpu.busy_ratio !== null && `busy ${format.ratio(gpu.busy_ratio)}`;
  const made = element(
    "article",
    isDown ? "down" : "",
    element("h3", "", element("span", "", `GPU ${gpu.gpu}`), element("span", "", isDown ? "down" : busy)),
    element("div", "owner quiet", about.filter(Boolean).join(" · ")),
    gpu.findings.map((each) => finding(each, isAlone, isDown, colours)),
    !isAlone && gpu.speedup_limit && element("p", "", `With all of them fixed, up to ${gpu.speedup_limit} times faster`),
    gpu.peak && !["idle", "no_work"].includes(gpu.cause) && peak(gpu, peak_parts),
    more.length > 0 && element("details", "", element("summary", "", "What else was checked"), list(more)),
  );
  return keyed(coloured(made, colours[gpu.cause]), gpu.gpu);
}

function withoutGpus({ sources, command }) {
  const drivers = sources.filter(({ name }) => ["nvml", "amdgpu"].includes(name));
  if (sources.some(({ state }) => state === "starting")) {
    return element("p", "quiet", "Collecting the first readings.");
  }
  const vendors = { nvml: "NVIDIA", amdgpu: "AMD" };
  const byState = { ok: "the driver lists no GPU", absent: "there is no driver" };
  const reasons = drivers.map(({ name, state, reason }) => `${vendors[name]}: ${reason || byState[state] || state}`);
  return element(
    "article",
    "no-gpus",
    element("p", "verdict", "No GPU can be seen here."),
    element("p", "", "gpuwhy says why each GPU of a server is waiting, with the evidence and a fix. Without a GPU it shows only the host."),
    element("h3", "", "Why"),
    list(reasons.length ? reasons : ["The sources that read GPUs, nvml and amdgpu, are switched off."]),
    element("h3", "", "What to try"),
    list([
      `To see real verdicts without a GPU, run \`${command} serve --demo --web.listen-address=127.0.0.1:19474\` and open that address.`,
      "If this server has GPUs, check that `nvidia-smi` or `amd-smi` lists them for the exporter's user.",
      "In a container, give it the GPUs, as with `--gpus all`.",
    ]),
  );
}

const downFirst = ({ gpus, down }) => [...gpus].sort((one, other) => down.includes(other.gpu) - down.includes(one.gpu));

export const gpuCards = (overview) =>
  overview.gpus.length ? downFirst(overview).map((gpu) => card(gpu, overview)) : [withoutGpus(overview)];
