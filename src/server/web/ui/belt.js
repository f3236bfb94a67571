// The Belt screen. A pointer press freezes the live image and selects the nearest kernel.

import { getJson, runUserAction } from "./api.js";
import * as charts from "./charts.js";
import { $, bindAction, createDefinitions, createSvgElement, setChildren } from "./dom.js";

/** @type {Belt | null} */
let belt = null;
let isFrozen = false;
let selectedKernelId = -1;

/** Returns the outline in mm, with x across the belt and y along it. @param {Belt} view @param {VisibleKernel} kernel */
function computeEllipse({ pixel_mm, line_mm }, { first_pixel, last_pixel, rows: [firstRow, lastRow] }) {
  return {
    cx: ((first_pixel + last_pixel + 1) / 2) * pixel_mm,
    cy: ((firstRow + lastRow + 1) / 2) * line_mm,
    rx: ((last_pixel - first_pixel + 3) / 2) * pixel_mm,
    ry: ((lastRow - firstRow + 3) / 2) * line_mm,
  };
}

/** @param {Kernel} kernel */
function getOutlineClass({ fate, reason }) {
  return fate === "rejected" && !["class", "neighbour", "shape"].includes(reason ?? "") ? "uncertain" : fate;
}

/** Draws the belt moving to the right, or upwards on a portrait screen. @param {Belt} view */
function drawBelt(view) {
  const [width, length] = [view.samples * view.pixel_mm, view.lines * view.line_mm];
  const isWide = $("picture").clientWidth > $("picture").clientHeight;
  const image = createSvgElement("image", { href: view.image, width, height: length, preserveAspectRatio: "none" });
  const outlines = view.kernels.map((kernel) =>
    createSvgElement("ellipse", {
      class: `${getOutlineClass(kernel)} ${kernel.kernel === selectedKernelId ? "selected" : ""}`,
      "data-kernel": kernel.kernel,
      ...computeEllipse(view, kernel),
    }),
  );
  const clipped = createSvgElement(
    "svg",
    { width, height: length, style: `width: ${width}px; height: ${length}px` },
    image,
    ...outlines,
  );
  const rotated = createSvgElement("g", isWide ? { transform: `translate(${length} 0) rotate(90)` } : {}, clipped);
  setChildren(
    $("picture"),
    createSvgElement(
      "svg",
      { viewBox: isWide ? `0 0 ${length} ${width}` : `0 0 ${width} ${Math.min(length, 1.2 * width)}` },
      rotated,
    ),
  );
}

/** @param {boolean} frozen */
function setFrozen(frozen) {
  isFrozen = frozen;
  setChildren($("freeze"), frozen ? "Frozen: go live" : "Freeze");
  $("freeze").ariaPressed = String(frozen);
}

/** @param {PointerEvent} event */
async function handlePointerDown({ clientX, clientY }) {
  const outlines = [...$("picture").querySelectorAll("ellipse")];
  /** @param {Element} outline */
  const computeDistance = (outline) => {
    const { x, y, width, height } = outline.getBoundingClientRect();
    return Math.hypot(x + width / 2 - clientX, y + height / 2 - clientY);
  };
  const [nearest] = outlines.sort((a, b) => computeDistance(a) - computeDistance(b));
  if (!nearest) return;
  setFrozen(true);
  const kernel = belt?.kernels.find((candidate) => String(candidate.kernel) === nearest.dataset.kernel);
  if (!belt || !kernel) return;
  selectedKernelId = kernel.kernel;
  drawBelt(belt);
  $("kernel-hint").hidden = true;
  setChildren(
    $("kernel"),
    ...createDefinitions([
      ["Number", String(kernel.kernel)],
      ["Outcome", [kernel.fate, kernel.reason].filter(Boolean).join(": ")],
      ["Class", kernel.class ?? "–"],
      ["Score", kernel.score?.toFixed(4) ?? "–"],
      ["Lane", String(kernel.lane ?? "–")],
      ["Pixels", String(kernel.pixels)],
    ]),
  );
  setChildren($("spectrum"));
  await runUserAction(async () => {
    /** @type {KernelDetails} */
    const { wavelengths_nm, spectrum } = await getJson(`kernels/${kernel.kernel}`);
    if (spectrum) charts.drawSpectrum($("spectrum"), wavelengths_nm, spectrum);
  });
}

export async function renderScreen() {
  /** @type {Belt | null} */
  const latestBelt = isFrozen ? null : await getJson("belt");
  if (isFrozen) return;
  belt = latestBelt;
  if (belt) drawBelt(belt);
  else setChildren($("picture"), "There is no belt image before the first start.");
}

bindAction("freeze", () => setFrozen(!isFrozen));
addEventListener("resize", () => belt && drawBelt(belt));
$("picture").addEventListener("pointerdown", handlePointerDown);
