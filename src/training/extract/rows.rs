//! Builds a dataset's rows: one per kernel, per kernel patch, or per crop of bulk seed.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use ndarray::{Array2, Axis, aview1};
use seedsort_core::error::{Result, check_range};
use seedsort_core::features::KernelData;
use seedsort_core::limits;
use seedsort_core::recipe::{DetectionConfig, Shape};
use seedsort_core::sorting::KernelRecord;
use seedsort_core::units::Wavelength;
use seedsort_core::vision::{Cube, CubeView, ShapeMeasurer};
use seedsort_io::envi::EnviHeader;
use seedsort_io::mask::Mask;
use seedsort_io::table::{CAPTURE_COLUMN, KERNEL_COLUMN, Spectra, Table, UNCERTAINTY_COLUMN};
use seedsort_runtime::LineConfig;

use super::input_capture::{CaptureOptions, InputCapture};
use super::reflectance_reader::ReflectanceReader;
use super::{cube, measure};

/// Name of the column that holds each row's class.
pub const CLASS_COLUMN: &str = "class";
/// Names of the columns that hold a row's inclusive bounding box in its capture.
pub(crate) const BOUNDING_BOX_COLUMNS: [&str; 4] =
    ["first_line", "last_line", "first_pixel", "last_pixel"];
/// Class of unmasked rows in a capture that is not in a class directory.
const UNMARKED_CLASS: &str = "unmarked";

/// What one row of the table represents.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowUnit {
    /// A whole kernel.
    Kernels,
    /// A square patch of a kernel, with this side length in pixels.
    Patches(usize),
    /// A square crop of bulk seed, with this side length in pixels.
    Crops(usize),
}

/// Accumulates the table rows, spectra and cubes of input captures.
pub(crate) struct RowBuilder<'a> {
    /// Options for opening each capture.
    pub capture_options: &'a CaptureOptions,
    /// Wavelengths of the columns of `values`.
    pub wavelengths: &'a [Wavelength],
    /// What one row represents.
    pub row_unit: RowUnit,

    /// The non-spectral columns.
    pub table: Table,
    /// Mean reflectance, as rows x bands.
    pub values: Array2<f32>,
    /// Each row's pixels, if they are retained.
    pub cubes: Vec<Cube>,
    has_classes: bool,
    /// Total bytes of retained pixels over all inputs. `None` if pixels are not retained.
    pixel_bytes: Option<&'a AtomicUsize>,
}

/// The cells that identify a kernel within its capture. A cell is empty if it does not apply.
#[derive(Clone, Default)]
struct KernelIdentity {
    /// The kernel's number, or the file stem of its cube.
    kernel: String,
    lane: String,
    slot: String,
}

/// A kernel, a strip of belt, or one patch of either.
#[derive(Default)]
struct KernelRegion {
    identity: KernelIdentity,
    lines: Range<u64>,
    columns: Range<usize>,
    /// Mask row that corresponds to `lines.start`.
    mask_row: usize,
    pixel_count: u64,
    shape: Option<Shape>,
    exclusion_reason: String,
    kernel_data: KernelData,
}

impl<'a> RowBuilder<'a> {
    /// Creates an empty table. `path` identifies it in error messages.
    pub(crate) fn new(
        path: &Path,
        capture_options: &'a CaptureOptions,
        wavelengths: &'a [Wavelength],
        row_unit: RowUnit,
        has_classes: bool,
        pixel_bytes: Option<&'a AtomicUsize>,
    ) -> Self {
        let trailing_columns = &[UNCERTAINTY_COLUMN, CLASS_COLUMN][..1 + usize::from(has_classes)];
        let columns = [
            &[CAPTURE_COLUMN, KERNEL_COLUMN, "patch", "lane", "slot"][..],
            &BOUNDING_BOX_COLUMNS,
            &["pixels"],
            &Shape::NAMES,
            trailing_columns,
        ]
        .concat();
        let table = Table::new(path, &columns);
        let values = Array2::zeros((0, wavelengths.len()));
        Self {
            capture_options,
            wavelengths,
            row_unit,
            table,
            values,
            cubes: Vec::new(),
            has_classes,
            pixel_bytes,
        }
    }

    /// Adds the rows of `input`. Returns its kernel records, which are empty for a cube or crops.
    pub(crate) fn add_input(
        &mut self,
        input: &InputCapture,
        detection_config: Option<&DetectionConfig>,
    ) -> Result<Vec<KernelRecord>> {
        let header = EnviHeader::read(&input.path)?;
        let mask =
            Mask::load_for_header(&input.path, (az::cast(header.line_count), header.sample_count))?;
        let mask = mask.as_ref();
        if input.is_cube {
            self.add_cube(input, mask, &header, detection_config)?;
            Ok(Vec::new())
        } else if let RowUnit::Crops(side) = self.row_unit {
            self.add_crops(input, mask, side)?;
            Ok(Vec::new())
        } else {
            self.add_kernels(
                input,
                mask,
                detection_config.expect("a capture has a detection config"),
            )
        }
    }

    /// Adds the rows of a single kernel's cube.
    fn add_cube(
        &mut self,
        input: &InputCapture,
        mask: Option<&Mask>,
        header: &EnviHeader,
        detection_config: Option<&DetectionConfig>,
    ) -> Result<()> {
        let Self { capture_options, wavelengths, .. } = *self;
        let header_scale = header.scale;
        let scale = capture_options
            .line_config
            .as_ref()
            .map(LineConfig::get_scale)
            .or(header_scale)
            .or(detection_config.and_then(|detection_config| detection_config.scale));
        let cube::CroppedCube { cube, top, left } = cube::read(
            input,
            capture_options,
            wavelengths,
            matches!(self.row_unit, RowUnit::Crops(_)),
        )?;
        let foreground = cube.mask.indexed_iter().filter(|(_, is_inside)| **is_inside);
        let shape = scale.map(|scale| {
            ShapeMeasurer::default()
                .measure_shape(foreground.map(|((y, x), _)| (y, x..x + 1)), scale)
        });
        let mut region =
            KernelRegion { shape, ..KernelRegion::from_cube(cube, az::cast(top), left, top) };
        region.identity.kernel = input.path.file_stem().unwrap_or_default().display().to_string();
        self.push_region(input, mask, region)
    }

    /// Adds one row per crop of `side` x `side` pixels of a capture of bulk seed.
    fn add_crops(&mut self, input: &InputCapture, mask: Option<&Mask>, side: usize) -> Result<()> {
        let Self { capture_options, wavelengths, .. } = *self;
        let mut reader = ReflectanceReader::open(input, capture_options, wavelengths)?;
        let capture = capture_options.open(input)?;
        for top in (0..reader.line_count).step_by(side) {
            let end = top + side as u64;
            let row = capture.get_stored_index(top);
            // Skip a strip that spans a gap in a recording.
            if end <= reader.line_count && capture.get_stored_index(end) == row + side as u64 {
                let region = KernelRegion::from_cube(
                    reader.read_strip(top..end)?,
                    top,
                    reader.belt_columns.start,
                    az::cast(row),
                );
                self.push_region(input, mask, region)?;
            }
        }
        Ok(())
    }

    /// Adds the rows of each kernel detected in a capture, and returns the kernel records.
    fn add_kernels(
        &mut self,
        input: &InputCapture,
        mask: Option<&Mask>,
        detection_config: &DetectionConfig,
    ) -> Result<Vec<KernelRecord>> {
        let Self { capture_options, wavelengths, .. } = *self;
        let capture = capture_options.open(input)?;
        let mut records = Vec::new();
        let keeps_pixels =
            self.pixel_bytes.is_some() || self.row_unit != RowUnit::Kernels || mask.is_some();
        let request = measure::MeasurementRequest {
            detection_config,
            wavelengths,
            keeps_pixels,
            max_lines: u64::MAX,
        };
        measure::measure_kernels(input, capture_options, request, &mut |record, kernel_data| {
            let mask_row = az::cast(capture.get_stored_index(record.geometry.first_line.0));
            let region =
                KernelRegion { kernel_data, mask_row, ..KernelRegion::from_record(&record) };
            records.push(record);
            self.push_region(input, mask, region)
        })?;
        Ok(records)
    }

    /// Appends the rows of `other`, which must have the same wavelengths.
    pub(crate) fn append(&mut self, other: Self) {
        self.table.append(other.table);
        self.values.append(Axis(0), other.values.view()).expect("both have these bands");
        self.cubes.extend(other.cubes);
    }

    /// Returns the spectra and the retained cubes.
    pub(crate) fn finish(self) -> Result<(Spectra, Vec<Cube>)> {
        Ok((Spectra::new(self.table, self.wavelengths.to_vec(), self.values)?, self.cubes))
    }

    /// Adds `region` as one row, or as one row per patch. A kernel takes a mask's class if any of
    /// its pixels is marked, and a patch if at least half are.
    fn push_region(
        &mut self,
        input: &InputCapture,
        mask: Option<&Mask>,
        region: KernelRegion,
    ) -> Result<()> {
        let find_mask_class = |[y, x]: [usize; 2], cube: CubeView<'_>| {
            mask?.find_dominant_class([region.mask_row + y, region.columns.start + x], cube.mask)
        };
        let cube = region.kernel_data.cube.view();
        let side = match self.row_unit {
            RowUnit::Patches(side) | RowUnit::Crops(side) if region.exclusion_reason.is_empty() => {
                side
            }
            _ => {
                return self.push_row(
                    input,
                    &region,
                    None,
                    find_mask_class([0, 0], cube).map(|(class, _)| class),
                );
            }
        };
        let is_retained = |(_, patch): &(_, CubeView<'_>)| {
            self.row_unit != RowUnit::Crops(side) || patch.mask.dim() == (side, side)
        };
        let patches: Vec<_> = cube.iter_patches(side).filter(is_retained).collect();
        for (patch_index, ([y, x], patch)) in patches.into_iter().enumerate() {
            let class = find_mask_class([y, x], patch)
                .filter(|&(_, count)| 2 * count >= patch.count_pixels());
            let patch_region = KernelRegion::from_cube(
                patch.to_cube(),
                region.lines.start + y as u64,
                region.columns.start + x,
                0,
            );
            let patch_region = KernelRegion { identity: region.identity.clone(), ..patch_region };
            self.push_row(input, &patch_region, Some(patch_index), class.map(|(class, _)| class))?;
        }
        Ok(())
    }

    fn push_row(
        &mut self,
        input: &InputCapture,
        row: &KernelRegion,
        patch: Option<usize>,
        mask_class: Option<&str>,
    ) -> Result<()> {
        let KernelRegion {
            identity: KernelIdentity { kernel, lane, slot },
            lines,
            columns,
            pixel_count,
            shape,
            exclusion_reason,
            kernel_data,
            ..
        } = row;
        let patch = patch.map(|number| number.to_string()).unwrap_or_default();
        let mut cells = [&input.name, kernel, &patch, lane, slot].map(String::clone).to_vec();
        if input.is_cube && !matches!(self.row_unit, RowUnit::Crops(_)) {
            // A cube's coordinates do not refer to any capture.
            cells.extend(BOUNDING_BOX_COLUMNS.map(|_| String::new()));
        } else {
            let bounding_box =
                [lines.start, lines.end - 1, columns.start as u64, columns.end as u64 - 1];
            cells.extend(bounding_box.map(|edge| edge.to_string()));
        }
        cells.push(pixel_count.to_string());
        cells.extend(
            shape.map(|shape| shape.0.map(|measure| measure.to_string())).unwrap_or_default(),
        );
        cells.push(exclusion_reason.clone());
        cells.extend(
            self.has_classes.then(|| {
                mask_class.or(input.class.as_deref()).unwrap_or(UNMARKED_CLASS).to_owned()
            }),
        );
        self.table.push(&cells);
        self.values
            .push_row(aview1(&kernel_data.spectrum))
            .expect("every spectrum has these bands");
        if let Some(pixel_bytes) = self.pixel_bytes {
            let added_bytes = size_of::<f32>() * kernel_data.cube.planes.len();
            check_range(
                "the memory for all kernels' pixels, in bytes,",
                pixel_bytes.fetch_add(added_bytes, Ordering::Relaxed) + added_bytes,
                0,
                limits::MAX_PIXEL_DATA_BYTES,
            )
            .map_err(|error| error.wrap("use fewer captures").at(&input.path))?;
            self.cubes.push(kernel_data.cube.clone());
        }
        Ok(())
    }
}

impl KernelRegion {
    fn from_cube(cube: Cube, top: u64, left: usize, mask_row: usize) -> Self {
        let (line_count, sample_count) = cube.mask.dim();
        let pixel_count = cube.view().count_pixels() as u64;
        let mut kernel_data = KernelData { cube, ..KernelData::default() };
        kernel_data.cube.view().compute_mean(&mut kernel_data.spectrum);
        Self {
            lines: top..top + line_count as u64,
            columns: left..left + sample_count,
            mask_row,
            pixel_count,
            kernel_data,
            ..Self::default()
        }
    }

    fn from_record(
        KernelRecord { kernel, geometry, slot_index, ejection, .. }: &KernelRecord,
    ) -> Self {
        let lane = slot_index.and_then(|slot_index| slot_index.lane);
        let slot = slot_index.map(|slot_index| slot_index.slot.to_string());
        Self {
            identity: KernelIdentity {
                kernel: kernel.0.to_string(),
                lane: lane.map(|lane| lane.to_string()).unwrap_or_default(),
                slot: slot.unwrap_or_default(),
            },
            lines: geometry.first_line.0..geometry.last_line.0 + 1,
            columns: geometry.columns.clone(),
            pixel_count: geometry.pixel_count,
            shape: geometry.shape,
            exclusion_reason: ejection
                .map(|ejection| ejection.reason.to_string())
                .unwrap_or_default(),
            ..Self::default()
        }
    }
}

/// Reads each row's shape from the columns that `extract` writes. An empty cell is an error, except
/// in a row with a `doubt` value, where it reads as 0.
pub fn read_shapes(spectra: &Spectra) -> Result<Vec<Shape>> {
    let remedy = "measure with `seedsort extract`, and give it --config if the captures do not state their pixel size";
    let table = &spectra.table;
    let mut shapes = vec![Shape::default(); spectra.table.row_count()];
    for (index, name) in Shape::NAMES.into_iter().enumerate() {
        let column = table.require_column(name, remedy)?;
        for (row, number) in table.parse_numbers(column)?.into_iter().enumerate() {
            let number = number.or((!spectra.get_uncertainty(row).is_empty()).then_some(0.0));
            shapes[row].0[index] =
                az::cast(number.ok_or_else(|| {
                    table.make_cell_error(row, column, "holds no number", remedy)
                })?);
        }
    }
    Ok(shapes)
}
