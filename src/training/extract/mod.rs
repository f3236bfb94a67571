//! Extracts a table with one row per kernel from captures, using the sorting pipeline.

mod annotated_image;
mod bands;
mod cube;
mod cube_join;
mod dataset;
mod input_capture;
mod label_join;
mod measure;
mod numbering;
mod reading_order;
mod reflectance_reader;
mod rows;
mod scene;
mod segmentation_fit;
mod segmentation_range;
mod sidecar;
mod tray_rows;

pub use annotated_image::write_annotated_images;
pub use cube_join::join_cube_labels;
pub use dataset::{ExtractedDataset, ExtractionOptions};
pub use input_capture::{CaptureOptions, InputCapture};
pub use label_join::{JoinResult, LabelTable};
pub use numbering::Numbering;
pub use reading_order::{READING_ORDER_COLUMN, ReadingOrders};
pub(crate) use rows::BOUNDING_BOX_COLUMNS;
pub use rows::{CLASS_COLUMN, RowUnit, read_shapes};
pub use segmentation_range::restrict_saved_segmentation;
pub use sidecar::{DETECTION_CONFIG_FILE, get_sidecar_directory};
