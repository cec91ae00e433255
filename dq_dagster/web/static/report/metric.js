// One metric's chart: its values, the band that each window was held to, and the windows that were flagged.

import { gridLines, scale, ticks } from "../chart.js";
import { counted, day, fill, h, svg } from "../dom.js";
import { ofSeverity, statusBadge, symbol } from "./status.js";
import { bandText, tickTexts, timeText, unitFor, valueText } from "./units.js";

// A chart is scaled to fit, so a phone gets a narrower one, whose labels stay large enough to read.
const isPhone = matchMedia("(max-width: 600px)").matches;
const [WIDTH, HEIGHT, RIGHT, TOP, BOTTOM] = [isPhone ? 340 : 600, 170, 22, 10, 24];
const DATE_LABELS = isPhone ? 4 : 6;
const MOST_DOTS = 120;
// Beyond this, the length of an axis would overflow.
const LARGEST = 1e307;

function extent(numbers) {
  const finite = numbers.filter(Number.isFinite);
  return finite.length ? [finite.reduce((a, b) => Math.min(a, b)), finite.reduce((a, b) => Math.max(a, b))] : [0, 0];
}

function dateLabel({ grain, starts, labels }, at) {
  if (["month", "quarter", "year"].includes(grain)) return labels[at];
  const date = day(starts[at]).slice(0, -5);
  return grain === "hour" && starts.length < 24 * DATE_LABELS ? `${date} ${starts[at].slice(11, 16)}` : date;
}

/** Round numbers that span the values, those that were restated, and the newest band. Older bands may run off the chart. */
function valueAxis({ values, lows, highs }, earlier, unit) {
  const newest = lows.findLastIndex((low) => !Number.isNaN(low));
  const drawable = (end) => Math.min(Math.max(end, -LARGEST), LARGEST);
  const [low, high] = extent([...values, ...earlier, lows[newest], highs[newest]]).map(drawable);
  const [name, size] = unitFor(unit, high - low || high);
  const smallestStep = ["count", "time"].includes(unit) ? 1 : (1e-9 * Math.abs(high)) / size;
  // A date that never changes gets an axis of a day, and not one that is as long as the time since 1970.
  const top = unit === "time" ? Math.max(high, low + size) : high;
  const round = ticks(low / size, top / size, 4, smallestStep && 10 ** Math.floor(Math.log10(smallestStep)));
  const levels = round.map((tick) => tick * size);
  return [levels, unit === "time" ? levels.map(timeText) : tickTexts(round, name)];
}

/** `marks` are the findings by the place of their window. `show` moves the chart's cursor to a window. */
export function metricChart({ title, unit, numbers, marks, timeline, choose }) {
  const { values, lows, highs } = numbers;
  const count = values.length;
  const restated = [...marks.values()].flat().filter((mark) => mark.before != null);
  const [levels, texts] = valueAxis(numbers, restated.map((mark) => mark.before), unit);
  const left = Math.max(52, 12 + 7 * Math.max(...texts.map((text) => text.length)));
  const [bottom, top] = [levels[0], levels.at(-1)];
  const x = scale([-0.5, count - 0.5], [left, WIDTH - RIGHT]);
  const unbounded = scale([bottom, top], [HEIGHT - BOTTOM, TOP]);
  const y = (value) => unbounded(Math.min(Math.max(value, bottom), top));
  const point = (across, down) => `${across.toFixed(2)} ${down.toFixed(1)}`;

  let [band, line, dots] = ["", "", ""];
  values.forEach((value, at) => {
    if (lows[at] <= highs[at]) {
      band += `M${point(x(at - 0.5), y(highs[at]) - 1)}H${x(at + 0.5).toFixed(2)}V${(y(lows[at]) + 1).toFixed(1)}H${x(at - 0.5).toFixed(2)}z`;
    }
    if (Number.isNaN(value)) return;
    const [before, after] = [at - 1, at + 1].map((other) => Number.isFinite(values[other]));
    line += `${before ? "L" : "M"}${point(x(at), y(value))}`;
    if (count <= MOST_DOTS || !(before || after)) dots += `M${point(x(at), y(value))}h0`;
  });
  const flags = [...marks.keys()].map((at) =>
    Number.isNaN(values[at])
      ? svg("circle.flag.hollow", { cx: x(at), cy: y(bottom), r: 4.5 })
      : svg("circle.flag", { cx: x(at), cy: y(values[at]), r: 4.5 }),
  );
  const earlier = restated.map(({ window: at, before }) => [
    !Number.isNaN(values[at]) && svg("line.moved", { x1: x(at), x2: x(at), y1: y(before), y2: y(values[at]) }),
    svg("circle.before", { cx: x(at), cy: y(before), r: 3.5 }),
  ]);
  const dates = [];
  for (let at = count - 1; at >= 0; at -= Math.ceil(count / DATE_LABELS)) {
    const anchor = x(at) > WIDTH - 40 && dateLabel(timeline, at).length > 6 ? "end" : "middle";
    dates.push(svg("text", { x: x(at), y: HEIGHT - 6, "text-anchor": anchor }, dateLabel(timeline, at)));
  }

  const cursor = svg("line.cursor", { y1: TOP, y2: HEIGHT - BOTTOM });
  const reading = h("p.reading.small");
  const [least, most] = extent(values);
  let chosen = count - 1;
  function read(at) {
    const expected = bandText(lows[at], highs[at], unit);
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, x(at));
    const found = marks.get(at);
    const text = found
      ? found.map((mark) => [symbol(ofSeverity(mark.severity)), " ", mark.text, " "])
      : [h("strong", valueText(values[at], unit, most - least)), h("span.muted", expected ? ` · ${expected} expected` : " · no expected range")];
    fill(reading, h("span.muted", `${timeline.labels[at]}: `), text);
  }
  function under(event) {
    const box = picture.getBoundingClientRect();
    const at = scale([left, WIDTH - RIGHT], [0, count])((WIDTH * (event.clientX - box.left)) / box.width);
    return Math.min(Math.max(Math.floor(at), 0), count - 1);
  }
  function onkeydown(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -count, End: count }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    choose(Math.min(Math.max(chosen + step, 0), count - 1));
  }

  const picture = svg(
    "svg.chart",
    {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      role: "img",
      "aria-label": `${title}, flagged in ${marks.size} of ${count} windows. The arrow keys read its values.`,
      tabindex: 0,
      onkeydown,
      onpointermove: (event) => read(under(event)),
      onpointerleave: () => read(chosen),
      onclick: (event) => choose(under(event)),
    },
    svg("path.band", { d: band }),
    gridLines(levels, y, left, WIDTH - RIGHT, (level) => texts[levels.indexOf(level)]),
    dates,
    cursor,
    svg("path.line", { d: line, class: count > MOST_DOTS && "dense" }),
    svg("path.dots", { d: dots }),
    earlier,
    flags,
  );
  const severity = [...marks.values()].flat().some((mark) => mark.severity === "error") ? "error" : "warn";
  const element = h(
    "figure.card.metric",
    h("figcaption.row", h("h4.grow.clip", { title }, title), marks.size > 0 && statusBadge(ofSeverity(severity), `${counted(marks.size, "window")} flagged`)),
    picture,
    reading,
  );
  return { element, show: (at) => read((chosen = at)) };
}
