// The Control screen: state commands, lot, recipe and sensitivity.

import { getJson, sendCommand } from "./api.js";
import {
  $,
  bindAction,
  createElement,
  formatCount,
  formatError,
  formatPercent,
  getInput,
  renderIfChanged,
  setAllowed,
  setChildren,
} from "./dom.js";
import * as maintenance from "./maintenance.js";

/** @type {Sensitivities | null} */
let sensitivities = null;
let activeSensitivity = Number.NaN;
let isRecording = false;

function renderSensitivityPreview() {
  const value = getInput("slider").valueAsNumber;
  const level = sensitivities?.levels[value];
  const rate = level?.reject_rate ?? null;
  const effect =
    rate === null
      ? ""
      : ` would reject ${formatPercent(rate)} of the last ${formatCount(sensitivities?.kernels ?? 0)} kernels`;
  setChildren($("preview"), `${value}${effect}.`);
  setChildren(
    $("preview-rule"),
    level && `It rejects ${level.rejects}. `,
    value === activeSensitivity ? "It is in use." : `${activeSensitivity} is in use.`,
  );
  getInput("apply").disabled = value === activeSensitivity;
  setAllowed("apply", value !== activeSensitivity);
}

/** @param {Status} status @param {Session} session */
export async function renderScreen(status, session) {
  const { state, trial, recipe } = status;
  const reason = status.notice ?? status.trouble;
  const isBeltEmpty = status.belt_empty && !trial;
  setAllowed("start", ["stopped", "idle", "holding", "held"].includes(state) && !status.maintenance);
  setAllowed("hold", ["starting", "execute", "suspending", "suspended"].includes(state));
  setAllowed("clear", state === "aborted");
  setAllowed("begin-lot", isBeltEmpty);
  setAllowed("use-recipe", isBeltEmpty);
  setChildren(
    $("why"),
    reason
      ? formatError(reason)
      : !isBeltEmpty && "To change the lot or the recipe, stop or hold, and let the belt run empty.",
  );
  isRecording = status.recording?.kind === "demand";
  setChildren($("record"), isRecording ? "End the recording" : "Record 10 s");
  if (activeSensitivity !== status.sensitivity)
    getInput("slider").valueAsNumber = activeSensitivity = status.sensitivity;

  /** @type {[RecipeSummary[], Sensitivities | null, unknown]} */
  const [recipes, levels] = await Promise.all([
    getJson("recipes"),
    getJson("sensitivity"),
    maintenance.renderScreen(status, session),
  ]);
  renderIfChanged($("recipes"), [recipes, recipe.path], () =>
    recipes.map(({ id, name, path }) =>
      createElement("option", path === recipe.path ? { value: id, selected: "" } : { value: id }, name),
    ),
  );
  sensitivities = levels;
  renderSensitivityPreview();
}

$("slider").addEventListener("input", renderSensitivityPreview);
bindAction("apply", () => sendCommand("sensitivity", { value: getInput("slider").valueAsNumber }));
bindAction("record", () => sendCommand("record", { seconds: isRecording ? 0 : 10 }));
bindAction("recipe-form", () => sendCommand("recipe", { recipe: getInput("recipes").value }));
bindAction("lot-form", async () => {
  if (await sendCommand("lot", { name: getInput("lot-name").value })) getInput("lot-name").value = "";
});
