// Dry runs, valve tests and lane tests.

import { getJson, runUserAction, sendCommand, sendRequest } from "./api.js";
import { askConfirmation } from "./confirmation.js";
import {
  $,
  bindAction,
  createButton,
  createElement,
  createValueSpan,
  formatTime,
  getInput,
  renderIfChanged,
  setAllowed,
  setChildren,
} from "./dom.js";

let modeFlags = { maintenance: false, dry_run: false };

/** @param {LaneTest} test */
export function formatFindings({ lanes, failed_lanes, untested_lanes, found: goodBinCount, whole: isComplete }) {
  if (!isComplete) return "It ended early, so it has no result. Run it again.";
  const [kernels, rejected] = lanes.reduce(
    ([kernelTotal, rejectedTotal], lane) => [kernelTotal + lane.kernels, rejectedTotal + lane.rejected],
    [0, 0],
  );
  return [
    `${rejected} of ${kernels} kernels were ejected.`,
    failed_lanes.length > 0 && `Failed lanes: ${failed_lanes.join(", ")}.`,
    untested_lanes.length > 0 && `Lanes with too few kernels: ${untested_lanes.join(", ")}.`,
    goodBinCount !== null && `Found in the good bin: ${goodBinCount}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

/** @param {LaneTest} test */
function createLaneTestRow(test) {
  const input = /** @type {HTMLInputElement} */ (
    createElement("input", { type: "number", min: 0, "data-role": "engineer" })
  );
  const saveCount = () =>
    runUserAction(() => sendRequest("POST", `lane_tests/${test.id}`, { found: input.valueAsNumber }));
  const heading = createElement(
    "strong",
    {},
    `Test at ${formatTime(test.time)}: `,
    createValueSpan(test.result, test.result === "failed"),
  );
  const countControls =
    test.whole && test.found === null
      ? [createElement("label", {}, "Kernels in the good bin ", input), createButton("Save", "engineer", saveCount)]
      : [];
  return createElement(
    "div",
    { class: "item row" },
    createElement("div", {}, heading, createElement("p", {}, formatFindings(test))),
    ...countControls,
  );
}

/** @param {Status} status @param {Session} session */
export async function renderScreen(status, { valves }) {
  const isStationary = ["stopped", "idle"].includes(status.state);
  modeFlags = status;
  setChildren($("maintenance"), status.maintenance ? "Leave maintenance" : "Enter maintenance");
  setChildren($("dry-run"), status.dry_run ? "End the dry run" : "Dry run, with no air");
  setAllowed("dry-run", isStationary);
  setAllowed("lane-test", isStationary);
  $("maintenance-tools").hidden = !status.maintenance;
  if (!status.maintenance) return;
  renderIfChanged($("valves"), valves, () =>
    Array.from({ length: valves }, (_, valve) =>
      createButton(String(valve), "engineer", () => sendCommand("valve", { valve, ms: 100 })),
    ),
  );
  /** @type {LaneTest[]} */
  const tests = await getJson("history/lane_tests?limit=1");
  renderIfChanged($("lane-tests"), tests, () => tests.map(createLaneTestRow));
}

bindAction("maintenance", () => sendCommand("maintenance", { switch: modeFlags.maintenance ? "off" : "on" }));
bindAction("dry-run", () => sendCommand("dry_run", { switch: modeFlags.dry_run ? "off" : "on" }));
bindAction("lane-test-form", () => {
  askConfirmation("The feeder and the air will run. Is everyone clear of the machine?", () =>
    sendCommand("lane_test", { seconds: getInput("test-seconds").valueAsNumber }),
  );
});
