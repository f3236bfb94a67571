// HTTP client for the daemon's API, and display of its error responses.

import { cancelConfirmation } from "./confirmation.js";
import { $, formatError, setChildren } from "./dom.js";

const TOKEN_STORAGE_KEY = "seedsort-token";
const STOP_COMMANDS = ["stop", "hold", "abort"];
/** A browser opens 6 connections to a host, and queues further requests. Stop must find a free one. */
const MAX_PENDING_COMMANDS = 2;
let pendingCommandCount = 0;

export class ApiError extends Error {
  /** @param {number} code @param {ErrorDetails} details */
  constructor(code, details) {
    super(formatError(details));
    this.code = code;
  }
}

/** @param {string | null} token */
export function storeToken(token) {
  if (token) localStorage.setItem(TOKEN_STORAGE_KEY, token);
  else localStorage.removeItem(TOKEN_STORAGE_KEY);
}

/** @param {string} method @param {string} path @param {object} [body] */
export async function sendRequest(method, path, body, timeoutMs = 70_000) {
  const token = localStorage.getItem(TOKEN_STORAGE_KEY);
  const response = await fetch(`api/${path}`, {
    method,
    headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(timeoutMs),
  });
  if (!response.ok) throw new ApiError(response.status, await response.json());
  return response;
}

/** @param {string} path */
export async function getJson(path) {
  return (await sendRequest("GET", path, undefined, 4000)).json();
}

/** @param {unknown} error */
export function describeError(error) {
  return error instanceof ApiError ? error.message : "seedsort did not respond. Check the state before you try again.";
}

/** Runs `action` and displays any error. Returns whether it succeeded. @param {() => Promise<unknown>} action */
export async function runUserAction(action) {
  $("refusal").hidden = true;
  try {
    await action();
    return true;
  } catch (error) {
    setChildren(/** @type {Element} */ ($("refusal").firstElementChild), describeError(error));
    $("refusal").hidden = false;
    return false;
  } finally {
    document.dispatchEvent(new Event("acted"));
  }
}

/** @param {string} name @param {object} values */
export function sendCommand(name, values = {}) {
  const postCommand = () => sendRequest("POST", `commands/${name}`, values);
  // A pending confirmation refers to the state before this command, so it is obsolete.
  cancelConfirmation();
  if (STOP_COMMANDS.includes(name)) return runUserAction(postCommand);
  return runUserAction(async () => {
    if (pendingCommandCount >= MAX_PENDING_COMMANDS) {
      const cause = `${pendingCommandCount} earlier commands are still pending`;
      throw new ApiError(409, { cause, remedy: "wait for them; Stop, Hold and Abort work meanwhile" });
    }
    pendingCommandCount += 1;
    await postCommand().finally(() => {
      pendingCommandCount -= 1;
    });
  });
}
