//! Matches the detections of an upstream second camera with those of the first camera.

use std::collections::VecDeque;

use ndarray::s;
use serde::Deserialize;

use crate::features::KernelData;
use crate::recipe::Scale;
use crate::sorting::RejectReason;
use crate::units::{BeltInterval, LineNumber, Position, to_f64};
use crate::vision::{BlobGeometry, Cube, Kernel};

/// Maximum distance between the two cameras' centroids of a kernel, as a fraction of its size.
const MAX_CENTRE_DISTANCE_FRACTION: f64 = 0.35;

/// The `[belt.second_camera]` section.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecondCameraGeometry {
    /// Distance from the second camera's scan line to the first camera's, along the belt.
    pub upstream_mm: f64,
    /// Width of one of the second camera's pixels on the belt.
    pub pixel_mm: f64,
    /// Cross-belt offset from the outer edge of the first camera's pixel 0 to that of the second's.
    #[serde(default)]
    pub offset_mm: f64,
    /// Whether the pixel indices run opposite to the first camera's.
    #[serde(default)]
    pub(crate) mirrored: bool,
}

/// A point on the belt, in millimetres.
#[derive(Debug, Clone, Copy)]
struct BeltPoint {
    across: f64,
    along: f64,
}

/// Bounding box and centroid on the belt.
#[derive(Debug, Clone, Copy)]
struct BoundingBox {
    centre: BeltPoint,
    min: BeltPoint,
    max: BeltPoint,
}

/// How far the first camera and the ejector have progressed along the belt.
pub(super) struct ScanProgress {
    /// No kernel that the first camera has yet to emit starts before this.
    pub first_open_position: Position,
    /// Blasts up to this position must be sent now.
    pub due_position: Position,
    /// Rear edge of the first camera's line `last_line_number`.
    pub scanned_to: Position,
    pub last_line_number: LineNumber,
}

struct Detection {
    bounds: BoundingBox,
    area_mm2: f64,
    /// Set if the detection is not a single, complete, measurable kernel.
    reject_reason: Option<RejectReason>,
    /// Whether a detection of the first camera overlaps this one.
    is_matched: bool,
    kernel_data: KernelData,
}

pub(super) struct CameraMatcher {
    pub geometry: SecondCameraGeometry,
    first_scale: Scale,
    pub second_scale: Scale,
    first_camera_width: usize,
    /// For each of the recipe's wavelengths, whether the second camera measures it.
    is_second_camera_band: Vec<bool>,
    detections: VecDeque<Detection>,
    buffer_pool: Vec<KernelData>,
}

impl BoundingBox {
    fn from_geometry(geometry: &BlobGeometry, pixel_to_mm: impl Fn(f64) -> f64) -> Self {
        let start_mm = pixel_to_mm(to_f64(geometry.columns.start));
        let end_mm = pixel_to_mm(to_f64(geometry.columns.end));
        Self {
            centre: BeltPoint {
                across: pixel_to_mm(geometry.centroid_column()),
                along: geometry.centroid_position().0,
            },
            min: BeltPoint { across: start_mm.min(end_mm), along: geometry.interval.front.0 },
            max: BeltPoint { across: start_mm.max(end_mm), along: geometry.interval.rear.0 },
        }
    }

    fn contains_centre_of(self, other: Self) -> bool {
        (self.min.across..=self.max.across).contains(&other.centre.across)
            && (self.min.along..=self.max.along).contains(&other.centre.along)
    }

    fn distance_mm(self, other: Self) -> f64 {
        (self.centre.across - other.centre.across).hypot(self.centre.along - other.centre.along)
    }

    fn size_mm(self) -> f64 {
        (self.max.across - self.min.across).midpoint(self.max.along - self.min.along)
    }
}

impl CameraMatcher {
    pub(crate) fn new(
        geometry: SecondCameraGeometry,
        first_scale: Scale,
        second_scale: Scale,
        first_camera_width: usize,
        is_second_camera_band: Vec<bool>,
    ) -> Self {
        Self {
            geometry,
            first_scale,
            second_scale,
            first_camera_width,
            is_second_camera_band,
            detections: VecDeque::new(),
            buffer_pool: Vec::new(),
        }
    }

    /// Stores a detection of the second camera, whose positions already include `upstream_mm`.
    pub(crate) fn push_detection(&mut self, kernel: &Kernel<'_>) {
        let SecondCameraGeometry { pixel_mm, offset_mm, mirrored, .. } = self.geometry;
        let mut kernel_data = self.buffer_pool.pop().unwrap_or_default();
        kernel_data.copy_from(kernel);
        self.detections.push_back(Detection {
            bounds: BoundingBox::from_geometry(kernel.geometry, |pixel| {
                offset_mm + pixel * if mirrored { -pixel_mm } else { pixel_mm }
            }),
            area_mm2: to_f64(kernel.geometry.pixel_count) * self.second_scale.area_mm2(),
            reject_reason: RejectReason::from_kernel(kernel)
                .or(kernel.spectrum.is_none().then_some(RejectReason::Oversize)),
            is_matched: false,
            kernel_data,
        });
    }

    /// Fills `merged` with both cameras' bands of `kernel`, which the first camera detected. Fails
    /// with the reject reason if there is no match, or either measurement is unusable.
    pub(crate) fn merge_kernel(
        &mut self,
        kernel: &Kernel<'_>,
        merged: &mut KernelData,
    ) -> Result<(), RejectReason> {
        let bounds =
            BoundingBox::from_geometry(kernel.geometry, |pixel| pixel * self.first_scale.pixel_mm);
        for detection in &mut self.detections {
            detection.is_matched |= bounds.contains_centre_of(detection.bounds)
                || detection.bounds.contains_centre_of(bounds);
        }
        let compute_distance = |detection: &&Detection| bounds.distance_mm(detection.bounds);
        let nearest = self
            .detections
            .iter()
            .min_by(|a, b| compute_distance(a).total_cmp(&compute_distance(b)));
        let matched = nearest.filter(|matched| {
            compute_distance(matched) <= MAX_CENTRE_DISTANCE_FRACTION * bounds.size_mm()
        });
        let matched = matched.ok_or(RejectReason::Unmatched)?;
        matched.reject_reason.map_or(Ok(()), Err)?;
        let mut spectra =
            [kernel.spectrum.ok_or(RejectReason::Late)?, &matched.kernel_data.spectrum]
                .map(<[f32]>::iter);
        merged.spectrum.clear();
        merged.spectrum.extend(self.is_second_camera_band.iter().filter_map(
            |&is_second_camera_band| spectra[usize::from(is_second_camera_band)].next(),
        ));
        merged.shape = kernel.geometry.shape.unwrap_or_default();
        match kernel.cube {
            Some(cube) => self.merge_cubes(cube, &matched.kernel_data, &mut merged.cube),
            None => merged.cube.reset(0, (0, 0)),
        }
        Ok(())
    }

    /// Resamples the second camera's cube onto the first's bounding box, by nearest neighbour.
    /// Pixels outside the second camera's mask get its mean spectrum.
    fn merge_cubes(&self, first: &Cube, second: &KernelData, merged: &mut Cube) {
        let (line_count, column_count) = first.mask.dim();
        let (second_line_count, second_column_count) = second.cube.mask.dim();
        merged.reset(self.is_second_camera_band.len(), (line_count, column_count));
        merged.mask.assign(&first.mask);
        let mut next_bands = [0, 0];
        for (mut plane, &is_second_camera_band) in
            merged.planes.outer_iter_mut().zip(&self.is_second_camera_band)
        {
            let band = next_bands[usize::from(is_second_camera_band)];
            next_bands[usize::from(is_second_camera_band)] += 1;
            if !is_second_camera_band {
                plane.assign(&first.planes.slice(s![band, .., ..]));
                continue;
            }
            for ((y, x), value) in plane.indexed_iter_mut().filter(|&(index, _)| first.mask[index])
            {
                let x = if self.geometry.mirrored { column_count - 1 - x } else { x };
                let y = (2 * y + 1) * second_line_count / (2 * line_count);
                let x = (2 * x + 1) * second_column_count / (2 * column_count);
                *value = if second.cube.mask[[y, x]] {
                    second.cube.planes[[band, y, x]]
                } else {
                    second.spectrum[band]
                };
            }
        }
    }

    /// Removes the detections that end before `first_open_position` or start by `due_position`.
    /// Calls `on_unmatched` for each that the first camera scanned but did not detect.
    pub(crate) fn expire_detections(
        &mut self,
        progress: ScanProgress,
        mut on_unmatched: impl FnMut(BlobGeometry),
    ) {
        let ScanProgress { first_open_position, due_position, scanned_to, last_line_number } =
            progress;
        let Scale { pixel_mm, line_mm } = self.first_scale;
        let is_expired = |Detection { bounds, .. }: &Detection| {
            bounds.max.along < first_open_position.0 || bounds.min.along <= due_position.0
        };
        while let Some(index) = self.detections.iter().position(is_expired) {
            let Detection { bounds, area_mm2, is_matched, kernel_data, .. } =
                self.detections.remove(index).expect("`position` returned a valid index");
            self.buffer_pool.push(kernel_data);
            let to_column = |mm: f64| {
                az::saturating_cast::<f64, usize>((mm / pixel_mm).round())
                    .min(self.first_camera_width)
            };
            let columns = to_column(bounds.min.across)..to_column(bounds.max.across);
            if !is_matched && bounds.centre.along < scanned_to.0 && !columns.is_empty() {
                let to_line_number = |mm: f64| {
                    LineNumber(
                        last_line_number
                            .0
                            .saturating_sub(az::saturating_cast((scanned_to.0 - mm) / line_mm)),
                    )
                };
                let interval = BeltInterval {
                    front: Position(bounds.min.along),
                    rear: Position(bounds.max.along),
                };
                let pixel_count =
                    az::saturating_cast::<f64, u64>(area_mm2 / self.first_scale.area_mm2()).max(1);
                on_unmatched(BlobGeometry::from_box(
                    columns,
                    [bounds.min.along + line_mm / 2.0, bounds.max.along - line_mm / 2.0]
                        .map(to_line_number),
                    interval,
                    pixel_count,
                ));
            }
        }
    }

    /// Returns the front of the earliest detection that may still be registered as unmatched.
    pub(crate) fn find_first_unmatched_position(&self) -> Option<Position> {
        let unmatched = self.detections.iter().filter(|detection| !detection.is_matched);
        unmatched.map(|detection| Position(detection.bounds.min.along)).reduce(Position::min)
    }

    pub(crate) fn clear(&mut self) {
        self.buffer_pool.extend(self.detections.drain(..).map(|detection| detection.kernel_data));
    }
}
