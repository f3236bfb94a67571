//! Serial framing: big-endian words and a CRC-32, COBS-encoded, between two zero bytes.

use crc::{CRC_32_ISO_HDLC, Crc};
use heapless::Vec;

use crate::message::{MAX_REQUEST_WORDS, MessageWords};

const CRC: Crc<u32> = Crc::<u32>::new(&CRC_32_ISO_HDLC);
const MAX_PAYLOAD_BYTES: usize = 2 * MAX_REQUEST_WORDS + 4;
/// Maximum length of an encoded frame, including both delimiters.
pub const MAX_FRAME_BYTES: usize = cobs::max_encoding_length(MAX_PAYLOAD_BYTES) + 2;

/// The bytes of one encoded frame.
pub type Frame = Vec<u8, MAX_FRAME_BYTES>;

/// Encodes `words` as a frame. The leading zero separates the frame from any preceding noise.
pub fn encode(words: &MessageWords) -> Frame {
    let mut payload: Vec<u8, MAX_PAYLOAD_BYTES> =
        words.iter().flat_map(|word| word.to_be_bytes()).collect();
    payload.extend(CRC.checksum(&payload).to_be_bytes());
    let mut frame = Frame::from_array([0; MAX_FRAME_BYTES]);
    let length = cobs::encode(&payload, &mut frame[1..]);
    frame.truncate(length + 2);
    frame
}

/// Extracts frames from a byte stream, and discards corrupt ones.
#[derive(Default)]
pub struct Receiver(Frame);

impl Receiver {
    /// Consumes one byte. Returns the message if `byte` completes a valid frame.
    pub fn push(&mut self, byte: u8) -> Option<MessageWords> {
        if byte != 0 {
            // Bytes beyond the capacity are dropped, and the frame then fails the CRC check.
            let _ = self.0.push(byte);
            return None;
        }
        let words = decode(&mut self.0);
        self.0.clear();
        words
    }
}

fn decode(encoded: &mut [u8]) -> Option<MessageWords> {
    let length =
        cobs::decode_in_place(encoded).ok().filter(|&length| length <= MAX_PAYLOAD_BYTES)?;
    let (bytes, crc) = encoded[..length].split_last_chunk()?;
    let (pairs, []) = bytes.as_chunks() else { return None };
    let is_crc_valid = CRC.checksum(bytes) == u32::from_be_bytes(*crc);
    is_crc_valid.then(|| pairs.iter().copied().map(u16::from_be_bytes).collect())
}
