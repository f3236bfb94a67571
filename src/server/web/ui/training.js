// The Teach screen: records samples, trains a recipe and activates it.

import { getJson, runUserAction, sendCommand, sendRequest } from "./api.js";
import { askConfirmation } from "./confirmation.js";
import {
  $,
  bindAction,
  createButton,
  createElement,
  createValueSpan,
  formatError,
  formatPercent,
  formatTime,
  getInput,
  renderIfChanged,
  setAllowed,
  setChildren,
} from "./dom.js";
import { openReport } from "./reports.js";

/** Classes whose Reject checkbox is checked, shared by all products. @type {Set<string>} */
const rejectedClasses = new Set();
/** @type {string[]} */
let classes = [];

/** @param {Recording} recording @param {boolean} ifLast Fail if the server has a later sample of the same class */
export function deleteRecording(recording, ifLast = false) {
  const subject = recording.kind === "sample" ? `sample of ${recording.class}` : "recording";
  askConfirmation(`Delete the ${subject} from ${formatTime(recording.time)} permanently?`, () =>
    runUserAction(() => sendRequest("DELETE", `recordings/${encodeURIComponent(recording.name)}?if_last=${ifLast}`)),
  );
}

/** @param {string} name @param {Recording[]} samples @param {boolean} isSampling */
function createClassRow(name, samples, isSampling) {
  const checkbox = /** @type {HTMLInputElement} */ (
    createElement("input", { type: "checkbox", "data-role": "engineer", "aria-label": `Reject ${name}` })
  );
  checkbox.checked = rejectedClasses.has(name);
  checkbox.addEventListener("change", () =>
    checkbox.checked ? rejectedClasses.add(name) : rejectedClasses.delete(name),
  );
  const text = createElement(
    "div",
    {},
    createElement("strong", {}, name),
    ` ${samples.length} ${samples.length === 1 ? "sample" : "samples"}`,
  );
  const deleteButton = createButton("Delete the last sample", "engineer", () =>
    deleteRecording(samples[samples.length - 1], true),
  );
  deleteButton.toggleAttribute("data-barred", isSampling);
  return createElement(
    "div",
    { class: "item row" },
    text,
    createElement("label", {}, checkbox, "Reject"),
    deleteButton,
  );
}

/** @param {RecipeSummary} summary @param {boolean} isInUse */
function createRecipeRow({ id, name, has_report }, isInUse) {
  const reportButton =
    has_report &&
    createButton("Report", "viewer", () => openReport(`recipes/${encodeURIComponent(id)}/report.html`, `${name}.html`));
  const activateControl = isInUse
    ? createElement("strong", {}, "In use")
    : createButton("Activate", "operator", () => sendCommand("recipe", { recipe: id }));
  return createElement("div", { class: "item row" }, createElement("div", {}, name), reportButton, activateControl);
}

/** @param {TrainingStatus} training */
function formatProgress(training) {
  if (training.state === "running") return `Training for ${training.seconds} s. The line may sort meanwhile.`;
  if (training.state === "failed") return createValueSpan(formatError(training), true);
  if (training.state === "idle") return "";
  const { quality, accuracy, scored, notes } = training.result;
  const verdict = `${training.recipe} is ${quality.grade}: ${quality.reasons.join("; ")}.`;
  const summary = `It has ${formatPercent(accuracy)} accuracy on ${scored} held-out kernels.`;
  return createElement(
    "span",
    {},
    createValueSpan(verdict, quality.grade !== "usable"),
    ` ${summary} ${notes.join(" ")}`,
  );
}

/** @param {Status} status */
export async function renderScreen({ state, trial, recording, recipe, maintenance }) {
  setAllowed("sample", ["stopped", "idle"].includes(state) && !maintenance);
  setChildren($("sampling"), trial === "sample" && `Recording ${recording?.class}…`);
  /** @type {[Recordings, TrainingStatus, RecipeSummary[]]} */
  const [{ recordings }, training, recipes] = await Promise.all([
    getJson("recordings"),
    getJson("teaching"),
    getJson("recipes"),
  ]);

  const products = [...new Set(recordings.flatMap(({ product }) => product ?? []))];
  renderIfChanged($("products"), products, () => products.map((value) => createElement("option", { value })));
  const samples = recordings.filter(({ product }) => product === getInput("product").value.trim());
  classes = [...new Set(samples.flatMap((sample) => sample.class ?? []))];
  renderIfChanged($("classes"), [samples, trial], () =>
    classes.length
      ? classes.map((name) =>
          createClassRow(
            name,
            samples.filter((sample) => sample.class === name),
            trial === "sample",
          ),
        )
      : [createElement("p", {}, "This product has no samples yet.")],
  );

  setAllowed("train", classes.length > 1 && training.state !== "running" && !trial);
  $("cancel").hidden = training.state !== "running";
  setChildren($("training"), formatProgress(training));
  const trainedRecipes = recipes
    .filter(({ id }) => !/^\d+$/.test(id))
    .sort((a, b) => b.id.slice(-15).localeCompare(a.id.slice(-15)));
  renderIfChanged($("trained-recipes"), [trainedRecipes, recipe.path], () =>
    trainedRecipes.length
      ? trainedRecipes.map((summary) => createRecipeRow(summary, summary.path === recipe.path))
      : [createElement("p", {}, "No recipe has been trained here yet.")],
  );
}

bindAction("sample-form", () =>
  sendCommand("sample", {
    product: getInput("product").value,
    class: getInput("class").value,
    seconds: getInput("sample-seconds").valueAsNumber,
  }),
);
bindAction("train", () =>
  runUserAction(() =>
    sendRequest("POST", "teaching", {
      product: getInput("product").value,
      reject: classes.filter((name) => rejectedClasses.has(name)),
      seconds: getInput("search-seconds").valueAsNumber,
    }),
  ),
);
bindAction("cancel", () => runUserAction(() => sendRequest("DELETE", "teaching")));
