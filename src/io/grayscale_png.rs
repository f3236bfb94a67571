//! Encodes reflectance as a grayscale PNG, for embedding in HTML.

use base64::prelude::{BASE64_STANDARD, Engine};

/// Maps `reflectance` to one of 16 gray levels. Quantisation removes incompressible noise.
pub fn to_gray_level(reflectance: f32) -> u8 {
    17 * az::checked_cast::<f32, u8>(15.0 * reflectance.clamp(0.0, 1.0).sqrt() + 0.5).unwrap_or(0)
}

/// Encodes `levels`, one or more complete rows of `width` pixels, as a PNG image.
pub fn encode_png(levels: &[u8], width: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder =
        png::Encoder::new(&mut bytes, az::cast(width), az::cast(levels.len() / width));
    encoder.set_compression(png::Compression::Fast);
    let result = encoder.write_header().and_then(|mut writer| writer.write_image_data(levels));
    result.expect("complete rows are written to memory");
    bytes
}

/// Encodes `levels` as a PNG image in a base64 `data:` URL.
pub fn encode_data_url(levels: &[u8], width: usize) -> String {
    format!("data:image/png;base64,{}", BASE64_STANDARD.encode(encode_png(levels, width)))
}
