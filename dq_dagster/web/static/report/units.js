// Numbers in their metric's own units, with no more digits than the report holds.

import { compact } from "../dom.js";

const DAY = 86400;
const DURATIONS = [["days", DAY], ["hours", 3600], ["minutes", 60]];
const MOST_DECIMALS = 15;

/** The name and the size of the unit in which a value is written. */
export function unitFor(unit, value) {
  if (unit === "time") return ["", DAY];
  if (unit !== "seconds") return [unit === "percent" ? "%" : "", 1];
  const [name, size] = DURATIONS.find(([, size]) => Math.abs(value) >= 2 * size) ?? ["seconds", 1];
  return [` ${name}`, size];
}

/** Down to the digit that `step` has. */
function toStep(value, step) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-6)) return value.toExponential(3);
  const decimals = Math.min(Math.max(-Math.floor(Math.log10(step)), 0), MOST_DECIMALS);
  return (value + 0).toLocaleString("en-US", { maximumFractionDigits: decimals });
}

/** Seconds since 1970 as "2024-12-31 18:00", or at midnight as the date alone. */
export function timeText(seconds) {
  const iso = new Date(seconds * 1000).toJSON() ?? "";
  return iso.replace("T", " ").replace(/(:00)?\.\d+Z$/, "").replace(/ 00:00$/, "");
}

/** Four digits, or more where the series' `spread` would otherwise not show. */
export function valueText(value, unit, spread) {
  if (Number.isNaN(value)) return "no value";
  if (unit === "time") return timeText(value);
  const [name, size] = unitFor(unit, value);
  const step = size > 1 ? Math.abs(value) / 100 : Math.min(Math.abs(value) / 1000, spread / 10 || Infinity);
  return toStep(value / size, step / size || 1) + name;
}

/** "88 to 113", or null where the window was not judged. */
export function bandText(low, high, unit) {
  if (!(low <= high) || (low === -Infinity && high === Infinity)) return null;
  if (low === high) return valueText(low, unit);
  if (low === -Infinity) return `up to ${valueText(high, unit)}`;
  if (high === Infinity) return `at least ${valueText(low, unit)}`;
  if (unit === "time") return `${timeText(low)} to ${timeText(high)}`;
  const [name, size] = unitFor(unit, high);
  const step = 10 ** Math.floor(Math.log10((high - low) / size / 100));
  const isWhole = ["count", "length"].includes(unit) && high - low >= 1 && step <= 1;
  const ends = isWhole ? [Math.ceil(low), Math.floor(high)] : [low, high].map((end) => Math.round(end / size / step) * step);
  return [...new Set(ends.map((end) => toStep(end, step)))].join(" to ") + name;
}

/** Short labels, unless those would make two ticks look alike. */
export function tickTexts(ticks, name) {
  const suffix = name.replace(/ (min|.).*/, " $1");
  const short = ticks.map(compact);
  const isExact = Math.max(...ticks.map(Math.abs)) <= 100 * (ticks[1] - ticks[0]);
  return (isExact ? short : ticks.map((tick) => toStep(tick, ticks[1] - ticks[0]))).map((text) => text + suffix);
}
