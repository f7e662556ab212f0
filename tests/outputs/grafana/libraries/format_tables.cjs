// Reads [{panel, results}] from stdin, and prints each table as Grafana transforms and formats it.
const grafana = require('@grafana/data');
const { lastValueFrom } = require('rxjs');

globalThis.window = {};
globalThis.navigator ??= { languages: ['en'] };
const theme = grafana.createTheme();
grafana.standardTransformersRegistry.setInit(() =>
  ['merge', 'sortBy', 'organize', 'calculateField', 'groupingToMatrix', 'convertFieldType'].map((id) => {
    const transformer = Object.values(grafana.standardTransformers).find((candidate) => candidate.id === id);
    return { id, name: id, transformation: async () => transformer };
  })
);
const options = 'displayName unit decimals noValue mappings color'.split(' ');
const fieldConfigRegistry = new grafana.FieldConfigOptionsRegistry(() =>
  options.map((id) => ({ id, name: id, path: id, process: (v) => v, shouldApply: () => true }))
);

/** Build the frame that the InfluxDB data source returns. An all-null column has the type number. */
function buildDataFrame(rows) {
  const fields = Object.keys(rows[0]).map((name) => {
    const values = rows.map((row) => row[name]);
    return name === 'time'
      ? { name: 'Time', type: 'time', values: values.map((ns) => ns / 1e6), config: {} }
      : { name, type: typeof (values.find((v) => v !== null) ?? 0), values, config: { displayNameFromDS: name } };
  });
  return grafana.createDataFrame({ fields });
}

/** Return the heading, cell texts and cell colors of each column of a panel. */
async function formatTable({ panel, results }) {
  const input = results.filter((rows) => rows.length).map(buildDataFrame);
  const data = await lastValueFrom(grafana.transformDataFrame(panel.transformations, input));
  const { fieldConfig } = panel;
  const replaceVariables = (text) => text;
  const frames = grafana.applyFieldOverrides({ data, fieldConfig, fieldConfigRegistry, theme, replaceVariables });
  return frames[0].fields.map((field) => ({
    heading: grafana.getFieldDisplayName(field, frames[0], frames),
    texts: field.values.map((value) => grafana.formattedValueToString(field.display(value))),
    colors: field.values.map((value) => field.display(value).color),
  }));
}

const input = JSON.parse(require('fs').readFileSync(0, 'utf8'));
Promise.all(input.map(formatTable)).then((tables) => console.log(JSON.stringify(tables)));
