// The History screen: lots, alarms, changes, lane tests and recordings, newest first.

import { getJson } from "./api.js";
import {
  $,
  bindAction,
  createButton,
  createElement,
  createValueSpan,
  formatCount,
  formatPercent,
  formatTime,
  getInput,
  renderIfChanged,
} from "./dom.js";
import { formatFindings } from "./maintenance.js";
import { downloadFile, openReport } from "./reports.js";
import { deleteRecording } from "./training.js";

const PAGE_SIZE = 25;
/** Limits re-rendering of the lots table: the open lot's counts always change, and a render replaces its buttons. */
const REFRESH_MS = 5000;

/** @param {LotRow} lot */
function buildLotCells({ id, name, began, kernels, rejected, missed, interrupted, dry, ended }) {
  const notes = [!ended && "open", dry && "dry run", interrupted && "interrupted"].filter(Boolean).join(", ");
  const reportButton = createButton("Report", "viewer", () => openReport(`lots/${id}/report.html`, `lot-${id}.html`));
  const csvButton = createButton("CSV", "viewer", () => downloadFile(`lots/${id}/report.csv`, `lot-${id}.csv`));
  return {
    Lot: name || "unnamed",
    Started: formatTime(began),
    Kernels: formatCount(kernels),
    Rejected: formatPercent(rejected / kernels),
    Missed: formatCount(missed),
    Notes: notes && createValueSpan(notes, interrupted),
    "": createElement("span", {}, reportButton, csvButton),
  };
}

/** @param {Recording} recording */
function buildRecordingCells(recording) {
  const { name, kind, time, lot, bytes, cut_short } = recording;
  const subject = kind === "sample" ? `${recording.product}, ${recording.class}` : (recording.code ?? lot);
  return {
    Time: formatTime(time),
    Content: [kind, subject, cut_short && "truncated"].filter(Boolean).join(": "),
    Directory: name,
    Size: `${formatCount(bytes / 1e6)} MB`,
    "": createButton("Delete", "engineer", () => deleteRecording(recording)),
  };
}

/** @type {Record<string, (row: never) => Record<string, Child>>} */
const CELL_BUILDERS = {
  lots: buildLotCells,
  recordings: buildRecordingCells,
  alarms: (/** @type {AlarmRow} */ row) => ({
    Time: formatTime(row.time),
    Alarm: row.name,
    Event: row.event,
    Cause: row.cause,
    User: row.who,
  }),
  changes: (/** @type {Change} */ row) => ({
    Time: formatTime(row.time),
    User: row.who,
    Change: row.what,
    Error: row.refusal,
  }),
  lane_tests: (/** @type {LaneTest} */ row) => ({
    Time: formatTime(row.time),
    User: row.who,
    Result: createValueSpan(row.result, row.result === "failed"),
    Findings: formatFindings(row),
  }),
};

let [table, beforeId, lastId, nextRefreshMs] = ["lots", 0, 0, 0];

/** @returns {Promise<[{id: number}[], string]>} One page of rows, and the table's footnote */
async function loadRows() {
  if (table !== "recordings")
    return [await getJson(`history/${table}?limit=${PAGE_SIZE}${beforeId ? `&before=${beforeId}` : ""}`), ""];
  const response = /** @type {Recordings} */ (await getJson("recordings"));
  // biome-ignore lint/complexity/useLiteralKeys: the key is part of the released API.
  const directory = response["folder"];
  const { recordings } = response;
  const numbered = recordings.map((recording, index) => ({ ...recording, id: index + 1 }));
  return [
    numbered
      .slice(0, beforeId ? beforeId - 1 : undefined)
      .reverse()
      .slice(0, PAGE_SIZE),
    `Stored in ${directory}`,
  ];
}

export async function renderScreen() {
  if (performance.now() < nextRefreshMs) return;
  const requestedTable = table;
  nextRefreshMs = performance.now() + (table === "lots" ? REFRESH_MS : 0);
  const [rows, note] = await loadRows();
  if (requestedTable !== table) return;
  for (const tab of $("tables").querySelectorAll("button")) tab.ariaPressed = String(tab.value === table);
  lastId = rows.at(-1)?.id ?? 0;
  getInput("newest").disabled = !beforeId;
  getInput("older").disabled = rows.length < PAGE_SIZE;
  $("all-lots").hidden = table !== "lots";
  renderIfChanged($("rows"), [table, rows], () => {
    const cells = rows.map((row) => Object.entries(CELL_BUILDERS[table](/** @type {never} */ (row))));
    const head = createElement(
      "thead",
      {},
      createElement("tr", {}, ...(cells[0] ?? []).map(([heading]) => createElement("th", {}, heading))),
    );
    const body = cells.map((row) =>
      createElement(
        "tr",
        {},
        ...row.map(([heading, cell]) => createElement("td", { "data-heading": heading }, cell || null)),
      ),
    );
    return [
      rows.length
        ? createElement("table", {}, head, createElement("tbody", {}, ...body))
        : createElement("p", {}, "No entries."),
      createElement("p", { class: "faint" }, note),
    ];
  });
}

/** @param {string} name @param {number} cursorId */
function selectPage(name, cursorId) {
  [table, beforeId, nextRefreshMs] = [name, cursorId, 0];
  document.dispatchEvent(new Event("acted"));
}

for (const tab of $("tables").querySelectorAll("button")) tab.addEventListener("click", () => selectPage(tab.value, 0));
addEventListener("hashchange", () => selectPage(table, 0));
bindAction("newest", () => selectPage(table, 0));
bindAction("older", () => selectPage(table, lastId));
bindAction("all-lots", () => downloadFile("history/lots.csv", "lots.csv"));
