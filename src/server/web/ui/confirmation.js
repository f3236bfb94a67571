// Asks for confirmation in a bar. The browser's `confirm` would block Stop and freeze the status.

import { $, bindAction, setChildren } from "./dom.js";

/** @type {(() => unknown) | null} */
let pendingAction = null;

/**
 * Runs `action` if the user confirms `question`. Replaces any pending confirmation.
 * @param {string} question @param {() => unknown} action
 */
export function askConfirmation(question, action) {
  pendingAction = action;
  setChildren($("question"), question);
  $("confirmation").hidden = false;
  $("confirmation-cancel").focus();
}

export function cancelConfirmation() {
  pendingAction = null;
  $("confirmation").hidden = true;
}

bindAction("confirmation-accept", () => {
  const action = pendingAction;
  cancelConfirmation();
  action?.();
});
bindAction("confirmation-cancel", cancelConfirmation);
addEventListener("hashchange", cancelConfirmation);
