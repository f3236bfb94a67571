// The alarm banner, which is on every screen, and the Alarms screen.

import { sendCommand } from "./api.js";
import { $, capitalize, createButton, createElement, renderIfChanged, setAllowed, setChildren } from "./dom.js";

const PRIORITY_RANKS = { high: "1", medium: "2", low: "3" };
const SHELVE_MINUTES = 30;

/** Creates a symbol that encodes the priority as shape, number and colour. @param {Alarm} alarm */
function createPrioritySymbol({ priority, active, acknowledged, shelved_s }) {
  const stateClass = !active || shelved_s !== null ? "quiet" : acknowledged ? "" : "flashing";
  return createElement(
    "span",
    { class: `priority ${priority} ${stateClass}`, role: "img", "aria-label": `${priority} priority` },
    PRIORITY_RANKS[priority],
  );
}

/** @param {Alarm} alarm */
function createAcknowledgeButton({ name, acknowledged }) {
  return !acknowledged && createButton("Acknowledge", "operator", () => sendCommand("acknowledge", { alarm: name }));
}

/** Returns the fields that determine the alarm's symbol and buttons. @param {Alarm} alarm */
function getRenderKey({ name, active, acknowledged, shelved_s }) {
  return [name, active, acknowledged, shelved_s === null];
}

/** Orders active before cleared, then by priority, then unacknowledged first. @param {Alarm} a @param {Alarm} b */
function compareAlarms(a, b) {
  return (
    Number(b.active) - Number(a.active) ||
    Number(PRIORITY_RANKS[a.priority]) - Number(PRIORITY_RANKS[b.priority]) ||
    Number(a.acknowledged) - Number(b.acknowledged)
  );
}

/** @param {Status} status */
export function renderBanner({ alarms, notice, recording }) {
  const [topAlarm, ...otherAlarms] = alarms.filter((alarm) => alarm.shelved_s === null).sort(compareAlarms);
  const shelvedCount = alarms.length - otherAlarms.length - (topAlarm ? 1 : 0);
  const suffixes = [
    otherAlarms.length > 0 && `${otherAlarms.length} more`,
    shelvedCount > 0 && `${shelvedCount} shelved`,
    recording && "recording",
  ].filter(Boolean);
  const text = topAlarm
    ? `${topAlarm.active ? "" : "Cleared: "}${capitalize(topAlarm.cause)}`
    : capitalize(notice?.cause ?? "no alarms");
  $("banner").className = topAlarm && !topAlarm.acknowledged ? "unacknowledged" : "";
  renderIfChanged($("banner"), topAlarm ? getRenderKey(topAlarm) : null, () => [
    topAlarm && createPrioritySymbol(topAlarm),
    createElement("a", { href: "#alarms", id: "headline" }),
    topAlarm && createAcknowledgeButton(topAlarm),
  ]);
  setChildren($("headline"), text, suffixes.length > 0 && ` (${suffixes.join(", ")})`);
  document.title = topAlarm ? `(${otherAlarms.length + 1}) seedsort` : "seedsort";
}

/** @param {Alarm} alarm */
function createAlarmRow(alarm) {
  const [text, minutes] =
    alarm.shelved_s === null ? [`Shelve for ${SHELVE_MINUTES} min`, SHELVE_MINUTES] : ["Unshelve", 0];
  const shelveButton =
    alarm.priority !== "high" &&
    createButton(text, "operator", () => sendCommand("shelve", { alarm: alarm.name, minutes }));
  return createElement(
    "div",
    { class: "item row" },
    createPrioritySymbol(alarm),
    createElement("div", { id: `alarm-${alarm.name}` }),
    createAcknowledgeButton(alarm),
    shelveButton,
  );
}

/** @param {Status} status */
export function renderScreen({ alarms, seconds }) {
  setAllowed(
    "acknowledge-all",
    alarms.some((alarm) => !alarm.acknowledged),
  );
  renderIfChanged($("alarm-list"), alarms.map(getRenderKey), () =>
    alarms.length ? alarms.map(createAlarmRow) : [createElement("p", {}, "No alarms.")],
  );
  for (const { name, cause, remedy, place, active, acknowledged, shelved_s, raised_s } of alarms) {
    const age =
      seconds - raised_s < 120 ? `${Math.round(seconds - raised_s)} s` : `${Math.round((seconds - raised_s) / 60)} min`;
    const stateText =
      shelved_s !== null
        ? `shelved for ${Math.ceil(shelved_s / 60)} min more`
        : acknowledged
          ? "acknowledged"
          : "not acknowledged";
    const details = [`Raised ${age} ago`, active ? "active" : "cleared", stateText, place].filter(Boolean).join(" · ");
    setChildren(
      $(`alarm-${name}`),
      createElement("strong", {}, capitalize(cause)),
      createElement("p", {}, `${capitalize(remedy)}.`),
      createElement("p", { class: "faint" }, details),
    );
  }
}
