// The Camera screen: live view for focus and exposure, and reference acquisition.

import { getJson, sendCommand } from "./api.js";
import * as charts from "./charts.js";
import { askConfirmation } from "./confirmation.js";
import {
  $,
  bindAction,
  createValueSpan,
  formatError,
  formatPercent,
  formatTime,
  setAllowed,
  setChildren,
} from "./dom.js";

const CONFIRMATION_PROMPTS = {
  both: "Is the white tile in view?",
  white: "Is the white tile in view?",
  dark: "Is the lens capped, if the camera has no shutter?",
};
let minEdgePixels = Number.POSITIVE_INFINITY;

/** @param {FrameStatistics} frame */
function renderFrameStatistics({
  across: crossBeltProfile,
  spectrum,
  wavelengths_nm,
  peak,
  exposure_ms,
  suggested_exposure_ms,
  edge_pixels,
}) {
  const isSaturated = peak >= 0.97;
  setChildren($("peak"), createValueSpan(isSaturated ? "Saturated" : formatPercent(peak, 0), isSaturated));
  setChildren($("exposure"), `Of full scale, at ${exposure_ms} ms`);
  setChildren($("suggested"), `${suggested_exposure_ms} ms`);
  minEdgePixels = edge_pixels === null ? Number.POSITIVE_INFINITY : Math.min(minEdgePixels, edge_pixels);
  setChildren($("edge"), edge_pixels === null ? "–" : `${edge_pixels.toFixed(1)} px`);
  const focusHint = `Adjust the focus to minimise the width. The minimum was ${minEdgePixels.toFixed(1)} px.`;
  setChildren($("focus"), edge_pixels === null ? "Lay a sharp edge across the middle of the view." : focusHint);
  charts.drawSpectrum($("across"), [...crossBeltProfile.keys()], crossBeltProfile, "Intensity across the belt", 1);
  charts.drawSpectrum($("light"), wavelengths_nm, spectrum, "Intensity by wavelength", 1);
}

/** @param {Status} status */
export async function renderScreen({ state, trouble, light }) {
  /** @type {CameraView} */
  const view = await getJson("camera");
  const isStationary = ["stopped", "idle", "aborted"].includes(state);
  const canAcquire = isStationary && view.frame !== null;
  setAllowed("take-both", canAcquire && view.has_shutter);
  setAllowed("take-dark", canAcquire);
  setAllowed("take-white", canAcquire);
  const referenceError = trouble?.code === "references" ? trouble : view.trouble;
  const referenceTimeText =
    view.references_taken && `The references were acquired at ${formatTime(view.references_taken)}.`;
  setChildren(
    $("references"),
    referenceError ? createValueSpan(formatError(referenceError), true) : referenceTimeText,
    !isStationary && " Stop the line to acquire new ones.",
  );
  setChildren($("lamp"), light ? createValueSpan(formatPercent(light.share, 0), light.needs_white) : "–");
  setChildren($("strip"), light ? "Of its intensity in the white reference" : "Requires a white strip and references");
  $("live-view").hidden = view.frame === null;
  if (view.frame) renderFrameStatistics(view.frame);
}

for (const [references, prompt] of Object.entries(CONFIRMATION_PROMPTS)) {
  bindAction(`take-${references}`, () => askConfirmation(prompt, () => sendCommand("calibrate", { references })));
}
