// Reads panels with their Prometheus answers, and prints the text and colour that Grafana's own code gives each cell.
// Turning answers into frames is our imitation of the data source.
const grafana = require("@grafana/data");
const { firstValueFrom } = require("rxjs");
// Set only now, since the library takes a `window` at load time for a whole browser.
globalThis.window ??= globalThis;
globalThis.navigator ??= { language: "en-US", languages: ["en-US"] };

const TRANSFORMERS = ["mergeTransformer", "organizeFieldsTransformer", "sortByTransformer"];
const PROPERTIES = ["unit", "decimals", "noValue", "thresholds", "mappings", "color", "links"];
const CUSTOM = ["width", "minWidth", "align", "cellOptions"].map((name) => `custom.${name}`);

grafana.standardTransformersRegistry.setInit(() =>
  TRANSFORMERS.map((name) => grafana.standardTransformers[name]).map((each) => ({
    id: each.id,
    name: each.id,
    transformation: async () => each,
  })),
);
const registry = new grafana.FieldConfigOptionsRegistry(() =>
  [...PROPERTIES, ...CUSTOM].map((id) => ({
    id,
    name: id,
    path: id.split(".").pop(),
    isCustom: CUSTOM.includes(id),
    process: (value) => value,
    shouldApply: () => true,
  })),
);

function tableFrame(refId, samples, isAlone) {
  const labels = new Set(samples.flatMap((sample) => Object.keys(sample.metric)));
  const field = (name, type, pick) => ({ name, type, values: samples.map(pick) });
  const fields = [
    field("Time", "time", (sample) => sample.value[0] * 1000),
    ...[...labels].map((label) => field(label, "string", (sample) => sample.metric[label] ?? "")),
    field(isAlone ? "Value" : `Value #${refId}`, "number", (sample) => Number(sample.value[1])),
  ];
  return grafana.createDataFrame({ refId, fields });
}

function unknownNames({ fieldConfig, transformations = [], options }) {
  const overridden = fieldConfig.overrides.flatMap((override) => override.properties);
  const units = [fieldConfig.defaults.unit, ...overridden.filter(({ id }) => id === "unit").map(({ value }) => value)];
  return [
    ...units.filter((unit) => !unit.startsWith("suffix:") && !grafana.getValueFormatterIndex()[unit]),
    ...overridden.map(({ id }) => id).filter((id) => !registry.getIfExists(id)),
    ...fieldConfig.overrides.map(({ matcher }) => matcher.id).filter((id) => !grafana.fieldMatchers.getIfExists(id)),
    ...transformations.map(({ id }) => id).filter((id) => !grafana.standardTransformersRegistry.getIfExists(id)),
    ...(options.reduceOptions?.calcs ?? []).filter((id) => !grafana.fieldReducers.getIfExists(id)),
  ];
}

async function rows(panel, answers) {
  const answered = Object.entries(answers).filter(([, samples]) => samples.length);
  const frames = answered.map(([refId, samples]) => tableFrame(refId, samples, answered.length === 1));
  const shown = grafana.applyFieldOverrides({
    data: await firstValueFrom(grafana.transformDataFrame(panel.transformations, frames)),
    fieldConfig: panel.fieldConfig,
    fieldConfigRegistry: registry,
    theme: grafana.createTheme(),
    replaceVariables: (text) => text,
    timeZone: "utc",
  });
  return shown.flatMap((frame) =>
    frame.fields[0].values.map((_, row) =>
      Object.fromEntries(
        frame.fields.map((field) => {
          const value = field.display(field.values[row]);
          return [grafana.getFieldDisplayName(field, frame), [grafana.formattedValueToString(value), value.color]];
        }),
      ),
    ),
  );
}

const lowestStep = (key, value) => (key === "steps" ? [{ ...value[0], value: -Infinity }, ...value.slice(1)] : value);
const input = JSON.parse(require("node:fs").readFileSync(0, "utf8"), lowestStep);
Promise.all(
  input.map(async ({ panel, answers }) => ({
    unknown: unknownNames(panel),
    rows: panel.type === "table" ? await rows(panel, answers) : [],
  })),
).then((results) => console.log(JSON.stringify(results)));
