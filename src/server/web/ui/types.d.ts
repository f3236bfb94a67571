// Types of the API responses, limited to the fields that the page reads.

type Role = "viewer" | "operator" | "engineer";
type Child = Node | string | false | null | undefined;

interface Session {
  name: string | null;
  role: Role;
  valves: number;
  simulated: boolean;
}
interface ErrorDetails {
  cause: string;
  remedy: string;
  place?: string;
}
interface Lane {
  kernels: number;
  rejected: number;
  missed: number;
}
interface Lot extends Lane {
  name: string;
  dry: boolean;
  accepted: number;
  began: string;
  reasons: Record<string, number>;
}
interface LotRow extends Lot {
  id: number;
  interrupted: boolean;
  ended: string | null;
}

interface Alarm extends ErrorDetails {
  name: string;
  priority: "high" | "medium" | "low";
  active: boolean;
  acknowledged: boolean;
  shelved_s: number | null;
  raised_s: number;
}

interface FrameStatistics {
  across: number[];
  spectrum: number[];
  wavelengths_nm: number[];
  peak: number;
  exposure_ms: number;
  suggested_exposure_ms: number;
  edge_pixels: number | null;
}
interface CameraView {
  frame: FrameStatistics | null;
  trouble: ErrorDetails | null;
  has_shutter: boolean;
  references_taken: string | null;
}

interface Status {
  state: string;
  notice: ErrorDetails | null;
  trouble: (ErrorDetails & { code: string }) | null;
  light: { share: number; needs_white: boolean } | null;
  maintenance: boolean;
  dry_run: boolean;
  belt_empty: boolean;
  belt_speed_mm_s: number;
  lot: Lot;
  recipe: { name: string; path: string };
  sensitivity: number;
  alarms: Alarm[];
  trial: "sample" | "lane_test" | null;
  recording: { kind: string; class?: string } | null;
  seconds: number;
  age_s: number;
  recent: {
    kernels_per_second: number;
    reject_rate: number | null;
    normal_reject_rate: [number, number];
    learning: boolean;
    lanes: Lane[];
    odd_lanes: number[];
    margin_ms: number | null;
  };
}

interface Kernel {
  kernel: number;
  first_pixel: number;
  last_pixel: number;
  pixels: number;
  lane: number | null;
  class: string | null;
  score: number | null;
  fate: string;
  reason: string | null;
}
interface KernelDetails extends Kernel {
  wavelengths_nm: number[];
  spectrum: (number | null)[] | null;
}
interface VisibleKernel extends Kernel {
  rows: [number, number];
}
interface Belt {
  image: string;
  samples: number;
  lines: number;
  pixel_mm: number;
  line_mm: number;
  kernels: VisibleKernel[];
}

interface Sensitivities {
  kernels: number;
  levels: { reject_rate: number | null; rejects: string }[];
}
interface RecipeSummary {
  id: string;
  name: string;
  path: string;
  has_report: boolean;
}
interface AlarmRow {
  id: number;
  time: string;
  name: string;
  event: string;
  cause: string;
  who: string | null;
}
interface Change {
  id: number;
  time: string;
  who: string;
  what: string;
  refusal: string | null;
}

interface LaneTest {
  id: number;
  time: string;
  who: string;
  lanes: Lane[];
  whole: boolean;
  failed_lanes: number[];
  untested_lanes: number[];
  found: number | null;
  result: string;
}

interface Recording {
  name: string;
  kind: string;
  time: string;
  lot: string;
  bytes: number;
  cut_short: boolean;
  code?: string;
  product?: string;
  class?: string;
}
interface Recordings {
  // biome-ignore format: quoted because the key is part of the released API.
  "folder": string;
  recordings: Recording[];
}

type Quality = { grade: "usable" | "marginal" | "unusable"; reasons: string[] };

type TrainingStatus =
  | { state: "idle" }
  | { state: "running"; recipe: string; seconds: number }
  | { state: "done"; recipe: string; result: { quality: Quality; accuracy: number; scored: number; notes: string[] } }
  | ({ state: "failed" } & ErrorDetails);
