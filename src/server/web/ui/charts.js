// SVG charts, drawn at their container's pixel size so that text is not scaled.

import { createSvgElement, formatPercent, setChildren } from "./dom.js";

const MARGIN = { left: 44, right: 14, top: 8, bottom: 20 };

/** Returns multiples of 1, 2 or 5 x 10^n that cover `low` to `high`. @param {number} low @param {number} high */
function computeTicks(low, high, maxIntervalCount = 4) {
  const minStep = (high - low || 1) / maxIntervalCount;
  const power = 10 ** Math.floor(Math.log10(minStep));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= minStep) ?? 10);
  const firstIndex = Math.floor(low / step);
  const length = Math.max(Math.ceil(high / step) - firstIndex, 1) + 1;
  return Array.from({ length }, (_, index) => Number(((firstIndex + index) * step).toPrecision(6)));
}

/**
 * @typedef {object} Axes
 * @property {[number, number]} x
 * @property {[number, number]} y
 * @property {[number, string][]} xLabels
 * @property {(value: number) => string} yLabel
 * @property {[number, number]} [band]
 */

/** @typedef {(value: number) => number} Scale */

/** @param {HTMLElement} container @param {Axes} axes @param {string} title @param {(x: Scale, y: Scale) => Child[]} createMarks */
function drawPlot(container, axes, title, createMarks) {
  const [width, height, yTicks] = [container.clientWidth, container.clientHeight, computeTicks(...axes.y)];
  const [low, high, right] = [yTicks[0], yTicks[yTicks.length - 1], width - MARGIN.right];
  /** @type {Scale} */
  const x = (value) => MARGIN.left + ((value - axes.x[0]) / (axes.x[1] - axes.x[0] || 1)) * (right - MARGIN.left);
  /** @type {Scale} */
  const y = (value) =>
    MARGIN.top + ((high - Math.min(value, high)) / (high - low)) * (height - MARGIN.top - MARGIN.bottom);
  if (right <= MARGIN.left) return;
  const band =
    axes.band &&
    createSvgElement("rect", {
      class: "normal",
      x: MARGIN.left,
      width: right - MARGIN.left,
      y: y(axes.band[1]),
      height: y(axes.band[0]) - y(axes.band[1]),
    });
  const grid = yTicks.flatMap((level) => [
    createSvgElement("line", { class: "grid", x1: MARGIN.left, x2: right, y1: y(level), y2: y(level) }),
    createSvgElement("text", { x: MARGIN.left - 6, y: y(level) + 4, "text-anchor": "end" }, axes.yLabel(level)),
  ]);
  const labels = axes.xLabels.map(([position, text]) =>
    createSvgElement("text", { x: x(position), y: height - 4, "text-anchor": "middle" }, text),
  );
  setChildren(
    container,
    createSvgElement(
      "svg",
      { width, height, role: "img", "aria-label": title },
      band,
      ...grid,
      ...labels,
      ...createMarks(x, y),
    ),
  );
}

/** Creates a path with a gap at each null. @param {[number, number | null][]} points @param {Scale} x @param {Scale} y */
function createLinePath(points, x, y) {
  const segments = points.map(([position, value], index) => {
    const pathCommand = index === 0 || points[index - 1][1] === null ? "M" : "L";
    return value === null ? "" : `${pathCommand}${x(position).toFixed(1)} ${y(value).toFixed(1)}h0`;
  });
  return createSvgElement("path", { class: "line", d: segments.join("") });
}

/** @param {number} fraction */
const formatFractionLabel = (fraction) => `${Number((100 * fraction).toPrecision(3))}%`;

/**
 * @param {HTMLElement} container
 * @param {[number, number | null][]} points Pairs of time, in minutes relative to now, and reject rate
 * @param {[number, number]} [band] The normal range of the reject rate
 */
export function drawTrend(container, points, band) {
  const yMax = Math.max(0.01, 1.1 * (band?.[1] ?? 0), ...points.map(([, rate]) => rate ?? 0));
  const spanMinutes = [1, 2, 5].find((minutes) => points.every(([position]) => -position <= minutes)) ?? 10;
  /** @type {[number, string][]} */
  const xLabels = [-spanMinutes, -spanMinutes / 2, 0].map((minutes) => [minutes, minutes ? `${-minutes} min` : "now"]);
  const axes = { xLabels, yLabel: formatFractionLabel, band };
  drawPlot(container, { ...axes, x: [-spanMinutes, 0], y: [0, Math.min(yMax, 1)] }, "Reject rate over time", (x, y) => [
    createLinePath(points, x, y),
  ]);
}

/** @param {HTMLElement} container @param {Lane[]} lanes @param {number[]} outlierLanes */
export function drawLanes(container, lanes, outlierLanes) {
  const rates = lanes.map((lane) => (lane.rejected + lane.missed) / Math.max(lane.kernels, 1));
  const labelStride = Math.ceil((lanes.length * 26) / Math.max(container.clientWidth, 100));
  /** @type {[number, string][]} */
  const xLabels = lanes.map((_, laneIndex) => [laneIndex + 0.5, laneIndex % labelStride ? "" : String(laneIndex)]);
  const yMax = Math.max(0.01, ...rates);
  drawPlot(
    container,
    { x: [0, lanes.length], y: [0, yMax], xLabels, yLabel: formatFractionLabel },
    "Reject rate by lane",
    (x, y) =>
      rates.map((rate, laneIndex) => {
        const height = Math.max(y(0) - y(rate), outlierLanes.includes(laneIndex) ? 8 : 0);
        const bounds = { x: x(laneIndex + 0.15), width: x(0.7) - x(0), y: y(0) - height, height };
        const title = createSvgElement(
          "title",
          {},
          `Lane ${laneIndex}: ${formatPercent(rate)} of ${lanes[laneIndex].kernels}`,
        );
        return createSvgElement(
          "rect",
          { class: outlierLanes.includes(laneIndex) ? "bar odd" : "bar", ...bounds },
          title,
        );
      }),
  );
}

/** @param {HTMLElement} container @param {number[]} wavelengths @param {(number | null)[]} values */
export function drawSpectrum(container, wavelengths, values, title = "Spectrum", minYMax = 0) {
  /** @type {[number, number | null][]} */
  const points = wavelengths.map((nm, band) => [nm, values[band]]);
  points.sort((a, b) => a[0] - b[0]);
  const [minNm, maxNm, validValues] = [
    points[0][0],
    points[points.length - 1][0],
    values.filter((value) => value !== null),
  ];
  /** @type {[number, string][]} */
  const xLabels = computeTicks(minNm, maxNm, 8)
    .filter((nm) => nm >= minNm && nm <= maxNm)
    .map((nm) => [nm, String(nm)]);
  const axes = { xLabels, yLabel: String };
  drawPlot(
    container,
    { ...axes, x: [minNm, maxNm], y: [Math.min(0, ...validValues), Math.max(minYMax, ...validValues)] },
    title,
    (x, y) => [createLinePath(points, x, y)],
  );
}

/**
 * Draws a pointer at `rate` over the normal range `band`.
 * @param {HTMLElement} container @param {number | null} rate @param {[number, number]} band
 */
export function drawGauge(container, rate, [low, high]) {
  const width = container.clientWidth;
  /** @type {Scale} */
  const x = (value) => 6 + Math.min(value / Math.min(1.4 * high || 0.01, 1), 1) * Math.max(width - 12, 0);
  const track = createSvgElement("rect", { class: "track", x: x(0), width: x(1) - x(0), y: 9, height: 12 });
  const normalBand = createSvgElement("rect", {
    class: "normal",
    x: x(low),
    width: x(high) - x(low),
    y: 10,
    height: 10,
  });
  const pointer = rate !== null && createSvgElement("path", { class: "pointer", d: `M${x(rate)} 16l6 -16h-12z` });
  setChildren(
    container,
    createSvgElement("svg", { width: "100%", height: 22, "aria-hidden": "true" }, track, normalBand, pointer),
  );
}
