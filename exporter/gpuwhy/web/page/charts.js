import { element, format } from "./elements.js";

const PALETTE = ["#3d7fe0", "#e8820c", "#3fa34d", "#d9455f", "#9a6fd6", "#17a2a8", "#b79400", "#8a8f9c"];
const HEIGHT = 140;
const plots = new Map();
const themed = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(name);

function drawThresholds(plot, values) {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.strokeStyle = themed("--limit")();
  ctx.lineWidth = devicePixelRatio;
  ctx.setLineDash([5 * devicePixelRatio, 4 * devicePixelRatio]);
  ctx.beginPath();
  for (const value of values) {
    ctx.moveTo(bbox.left, plot.valToPos(value, "y", true));
    ctx.lineTo(bbox.left + bbox.width, plot.valToPos(value, "y", true));
  }
  ctx.stroke();
  ctx.restore();
}

function create(chart, seconds) {
  const shown = format[chart.unit];
  const limits = Object.values(chart.thresholds);
  const lines = Object.entries(chart.thresholds).map(([name, value]) => `${name.replaceAll("_", " ")} ${shown(value)}`);
  const holder = element("div");
  const card = element("article", "", element("h3", "", chart.title), holder);
  holder.before(element("div", "quiet", `Dashed: ${lines.join(", ")}`));
  const axis = { stroke: themed("--quiet"), grid: { stroke: themed("--line"), width: 1 }, ticks: { show: false } };
  const top = (highest) => {
    const wanted = 1.1 * Math.max(highest ?? 0, ...limits) || 4;
    return chart.unit === "ratio" && wanted > 0.4 ? 1 : wanted;
  };
  const options = {
    width: 280,
    height: HEIGHT,
    cursor: { drag: { x: false } },
    scales: {
      x: { time: false, range: (_, oldest) => [Math.max(Math.min(oldest, -60), -seconds), 0] },
      y: { range: (_, __, highest) => [0, top(highest)] },
    },
    axes: [
      { ...axis, size: 24, incrs: [30, 60, 120, 300], values: (_, ticks) => ticks.map(ago), space: 70 },
      { ...axis, size: 58, values: (_, ticks) => ticks.map(shown), space: 22 },
    ],
    series: [
      { label: "Time", value: (_, value) => (value === null ? "" : ago(value)) },
      ...Object.keys(chart.lines).map((label, index) => ({
        label,
        stroke: PALETTE[(label.match(/^GPU (\d+)/)?.[1] ?? index) % PALETTE.length],
        width: 1.5,
        points: { show: false },
        value: (_, value) => (value === null ? "" : shown(value)),
      })),
    ],
    hooks: { draw: [(plot) => drawThresholds(plot, limits)] },
  };
  const plot = new uPlot(options, [], holder);
  const resizing = new ResizeObserver(() => plot.setSize({ width: holder.clientWidth, height: HEIGHT }));
  resizing.observe(holder);
  const remove = () => [resizing.disconnect(), plot.destroy(), card.remove()];
  return { card, plot, remove };
}

function ago(seconds) {
  return seconds === 0 ? "now" : `${format.seconds(-seconds)} ago`;
}

export function drawCharts({ ages, charts, seconds }) {
  charts.forEach((chart, position) => {
    const names = Object.keys(chart.lines);
    const shape = JSON.stringify([names, chart.thresholds]);
    if (plots.get(chart.title)?.shape !== shape) {
      plots.get(chart.title)?.remove();
      plots.delete(chart.title);
      if (!names.length) return;
      const made = create(chart, seconds);
      made.card.style.order = position;
      document.getElementById("charts").append(made.card);
      plots.set(chart.title, { ...made, shape });
    }
    plots.get(chart.title).plot.setData([ages.map((age) => -age), ...Object.values(chart.lines)]);
  });
  const absent = charts.filter((chart) => !plots.has(chart.title));
  document.getElementById("absent").textContent = absent.map((chart) => `${chart.title}: ${chart.absent}.`).join(" ");
}
