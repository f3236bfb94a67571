// Entry point: polls the status, renders the selected screen, and flags stale data.

import * as alarms from "./alarms.js";
import { ApiError, describeError, getJson, runUserAction, sendCommand, sendRequest, storeToken } from "./api.js";
import * as belt from "./belt.js";
import * as camera from "./camera.js";
import * as control from "./control.js";
import { $, bindAction, capitalize, enableControlsForRole, getInput, setChildren } from "./dom.js";
import * as history from "./history.js";
import * as overview from "./overview.js";
import * as training from "./training.js";

const POLL_MS = 500;
const STALE_MS = 2000;
/** @type {Record<string, {renderScreen: (status: Status, session: Session) => unknown}>} */
const SCREENS = { overview, belt, control, alarms, camera, teach: training, history };
const signInPanel = $("sign-in");

/** @type {Session | undefined} */
let session;
let statusTimeMs = performance.now();
let lastErrorMessage = "";
let isRendering = false;
let triggerPoll = () => {};

function getScreenName() {
  return Object.keys(SCREENS).find((name) => location.hash === `#${name}`) ?? "overview";
}

/** @param {Status} status */
function formatState({ state, trial, maintenance, dry_run }) {
  const name = state === "execute" ? "Sorting" : capitalize(state);
  if (trial) return trial === "sample" ? "Sampling, air off" : "Lane test";
  return [name, maintenance && "maintenance", dry_run && "dry run"].filter(Boolean).join(", ");
}

/**
 * Renders the selected screen. It is not awaited, so a slow screen cannot delay the status or alarms.
 * @param {Status} status @param {Session} user
 */
async function renderActiveScreen(status, user) {
  if (isRendering) return;
  isRendering = true;
  const name = getScreenName();
  try {
    await SCREENS[name].renderScreen(status, user);
    $(name).style.opacity = "";
  } catch (error) {
    $(name).style.opacity = "0.35";
    console.error(error);
  }
  isRendering = false;
  enableControlsForRole(user.role);
}

async function pollStatus() {
  const user = session ?? /** @type {Session} */ (await getJson("session"));
  /** @type {Status} */
  const status = await getJson("status");
  [session, statusTimeMs, lastErrorMessage] = [user, performance.now() - 1000 * status.age_s, ""];
  signInPanel.hidden = true;
  setChildren($("state"), formatState(status));
  setChildren($("lot"), status.lot.name || "unnamed");
  setChildren($("recipe"), status.recipe.name);
  setChildren($("user"), user.name);
  $("sign-out").hidden = !user.name;
  $("hopper").hidden = !user.simulated || !["control", "teach"].includes(getScreenName());
  alarms.renderBanner(status);
  renderActiveScreen(status, user);
  enableControlsForRole(user.role);
}

async function runPollLoop() {
  for (;;) {
    const pollDelay = new Promise((resolve) => {
      triggerPoll = () => resolve(null);
      setTimeout(triggerPoll, POLL_MS);
    });
    await pollStatus().catch((error) => {
      [session, lastErrorMessage] = [undefined, error instanceof ApiError ? error.message : ""];
      if (error.code === 401 && signInPanel.hidden) {
        signInPanel.hidden = false;
        getInput("name").focus();
      }
    });
    await pollDelay;
  }
}

function updateStaleIndicator() {
  const ageMs = performance.now() - statusTimeMs;
  const isStale = ageMs > STALE_MS || !signInPanel.hidden;
  document.body.classList.toggle("stale", isStale);
  $("stale").hidden = !isStale;
  const age = ageMs < 120_000 ? `${Math.floor(ageMs / 1000)} s` : `${Math.floor(ageMs / 60_000)} minutes`;
  if (isStale)
    setChildren(
      $("stale"),
      `No live data for ${age}. The values shown are out of date. `,
      lastErrorMessage || "Check seedsort and the network.",
    );
}

function switchScreen() {
  for (const name of Object.keys(SCREENS)) $(name).hidden = name !== getScreenName();
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = String(link.getAttribute("href") === `#${getScreenName()}`);
  }
  $("refusal").hidden = true;
  triggerPoll();
}

for (const node of document.querySelectorAll("[data-command]")) {
  node.addEventListener("click", () => sendCommand(node.getAttribute("data-command") ?? ""));
}
for (const node of $("hopper").querySelectorAll("button")) {
  node.addEventListener("click", () => sendCommand("hopper", { bad_share: Number(node.value) }));
}
bindAction("dismiss", () => $("refusal").toggleAttribute("hidden", true));
bindAction("sign-out", () => runUserAction(() => sendRequest("POST", "logout", {}).finally(() => storeToken(null))));
bindAction("sign-in-form", async () => {
  try {
    const response = await sendRequest("POST", "login", {
      name: getInput("name").value,
      password: getInput("password").value,
    });
    storeToken((await response.json()).token);
    setChildren($("sign-in-refusal"));
    triggerPoll();
  } catch (error) {
    setChildren($("sign-in-refusal"), describeError(error));
  }
  getInput("password").value = "";
});
addEventListener("hashchange", switchScreen);
document.addEventListener("acted", () => triggerPoll());
setInterval(updateStaleIndicator, 250);
switchScreen();
runPollLoop();
