// The Overview screen: current rates and counts, compared with their normal ranges.

import { getJson } from "./api.js";
import * as charts from "./charts.js";
import {
  $,
  createDefinitions,
  createElement,
  createValueSpan,
  formatCount,
  formatPercent,
  setChildren,
} from "./dom.js";

/** @param {Status} status */
export async function renderScreen({ recent, lot, alarms, state, seconds, belt_speed_mm_s }) {
  /** @param {string} prefix */
  const isRaised = (prefix) => alarms.some((alarm) => alarm.active && alarm.name.startsWith(prefix));
  const [band, rate] = [recent.normal_reject_rate, state === "execute" ? recent.reject_rate : null];
  const normalBandText = recent.learning
    ? "The normal band is being learned"
    : `Normal: ${formatPercent(band[0])} to ${formatPercent(band[1])}`;
  setChildren($("rate"), createValueSpan(formatPercent(rate), isRaised("reject_rate")));
  setChildren($("band"), normalBandText);
  charts.drawGauge($("rate-gauge"), rate, band);
  setChildren($("throughput"), formatCount(recent.kernels_per_second), createElement("small", {}, " kernels/s"));
  setChildren($("speed"), `The belt runs at ${formatCount(belt_speed_mm_s)} mm/s`);
  setChildren(
    $("margin"),
    createValueSpan(recent.margin_ms === null ? "–" : formatCount(recent.margin_ms), recent.margin_ms === 0),
    createElement("small", {}, " ms"),
  );
  setChildren(
    $("counts"),
    ...createDefinitions([
      ["Kernels", formatCount(lot.kernels)],
      ["Accepted", formatCount(lot.accepted)],
      ["Rejected", formatCount(lot.rejected)],
      ["Missed", createValueSpan(formatCount(lot.missed), isRaised("misses"))],
    ]),
  );

  const reasons = Object.entries(lot.reasons).sort((a, b) => b[1] - a[1]);
  setChildren(
    $("reasons"),
    ...reasons.map(([reason, kernels]) => {
      const bar = createElement("i", { style: `width: ${(100 * kernels) / Math.max(reasons[0][1], 1)}%` });
      return createElement(
        "div",
        { class: "reason" },
        createElement("span", {}, reason),
        bar,
        createElement("span", {}, kernels ? formatPercent(kernels / lot.kernels, 2) : "–"),
      );
    }),
  );
  charts.drawLanes($("lanes"), recent.lanes, isRaised("lane") ? recent.odd_lanes : []);

  /** @type {{seconds: number, reject_rate: number | null}[]} */
  const points = await getJson("trend");
  charts.drawTrend(
    $("trend"),
    points.map((point) => [Math.min(point.seconds - seconds, 0) / 60, point.reject_rate]),
    recent.learning ? undefined : band,
  );
}
