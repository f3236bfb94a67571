// Displays reports in a sandboxed iframe with scripts disabled, and downloads files.

import { runUserAction, sendRequest } from "./api.js";
import { $, bindAction, createElement } from "./dom.js";

const frame = /** @type {HTMLIFrameElement} */ ($("report-frame"));
let reportFileName = "";

/** @param {Blob} blob @param {string} name */
function saveBlob(blob, name) {
  const href = URL.createObjectURL(blob);
  createElement("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {string} path @param {string} name */
export function downloadFile(path, name) {
  return runUserAction(async () => saveBlob(await (await sendRequest("GET", path)).blob(), name));
}

/** @param {string} path @param {string} name The file name to use if the report is saved */
export function openReport(path, name) {
  return runUserAction(async () => {
    [frame.srcdoc, reportFileName] = [await (await sendRequest("GET", path)).text(), name];
    $("report").hidden = false;
  });
}

function closeReport() {
  $("report").hidden = true;
}

bindAction("print", () => frame.contentWindow?.print());
bindAction("save", () => saveBlob(new Blob([frame.srcdoc], { type: "text/html" }), reportFileName));
bindAction("close-report", closeReport);
addEventListener("hashchange", closeReport);
document.querySelector("nav")?.addEventListener("click", closeReport);
