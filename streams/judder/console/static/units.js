// Converts stored metric values to the units that the user has chosen. The server renders the
// table, from `records/display_units.py`. `unit` is always the stored unit, such as "mm/s RMS".

const CONVERSIONS = new Map(
  Object.entries(JSON.parse(document.querySelector("meta[name=units]").content)),
);

function getConversion(unit) {
  const [baseUnit] = unit.split(" ");
  return CONVERSIONS.get(baseUnit) ?? { label: baseUnit, factor: 1, offset: 0 };
}

/** Return the name of the shown unit. A qualifier such as "RMS" or "p-p" is kept. */
export function getUnitLabel(unit) {
  return [getConversion(unit).label, ...unit.split(" ").slice(1)].join(" ");
}

/** Convert a stored `value` to the shown unit. Null, which is a gap in a chart, stays null. */
export function convertToDisplay(value, unit) {
  const { factor, offset } = getConversion(unit);
  return value === null ? null : (value - offset) / factor;
}

/** Convert a typed or dragged `value` from the shown unit to the stored `unit`. */
export function convertToStored(value, unit) {
  const { factor, offset } = getConversion(unit);
  return value * factor + offset;
}
