//! Kernel detection in raw scan lines: calibration, segmentation, and spectrum and cube extraction.

mod blobs;
mod calibration;
mod capacity;
mod cube;
mod detector;
mod drift_correction;
mod foreground;
mod kernel;
mod line_ring_buffer;
mod mask;
mod measure;
mod otsu;
mod probe;
mod references;
mod reflectance;
mod saturation;
mod scan_line;
mod sensor_roi;
mod shape;
mod size_estimator;
mod slots;
mod specks;
mod split;

pub use blobs::BlobGeometry;
pub use cube::{Cube, CubeView};
pub use detector::{BandMode, KernelDetector, MeasurementOptions, find_required_bands};
pub use drift_correction::{IlluminationStatus, WhiteStrip};
pub use kernel::Kernel;
pub use otsu::compute_otsu_threshold;
pub(crate) use probe::{ProbeLevels, ProbeLine};
pub use references::References;
pub use reflectance::ReflectanceConverter;
pub use scan_line::{RawSamples, ScanLine, Sensor};
pub use sensor_roi::{RoiConstraints, SensorRois};
pub use shape::ShapeMeasurer;
pub use slots::{SlotIndex, Slots};
