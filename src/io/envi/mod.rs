//! ENVI images: a text header and a raw data file.

mod byte_order;
mod camera_settings;
mod capture_writer;
mod header;
mod locate;
mod reader;
mod tiff;
mod writer;

pub use camera_settings::CameraSetting;
pub use capture_writer::CaptureWriter;
pub use header::{DataType, EnviHeader, Interleave, PixelSpan};
pub use locate::{
    CLASS_FILE, EnviFiles, ReferenceKind, SECOND_CAMERA_DIRECTORY, find_captures, find_reference,
    find_second_camera_directory, locate_capture, strip_image_extensions,
};
pub use reader::{EnviReader, SampleType};
pub use writer::EnviWriter;

#[cfg(test)]
mod tests;
