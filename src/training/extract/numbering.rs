//! Checks that the numbers in a laboratory's table identify the kernels of a capture unambiguously.

use seedsort_core::error::{Error, ErrorKind, Result, bail};
use seedsort_core::units::{KernelId, to_f64};
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use super::reading_order::CaptureLayout;

/// The order in which a laboratory's table numbers the kernels of a capture.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Numbering {
    /// The `kernel` numbers that `extract` assigns, from 0.
    Detection,
    /// Row by row from the top left of the image, from 1.
    Reading,
}

/// Fails if `numbers`, whose numbering is not stated, could identify other kernels of `capture` in
/// reading order than as `kernel` numbers.
pub(super) fn check_unstated_numbering(
    capture: &str,
    layout: &CaptureLayout,
    numbers: &[f64],
) -> Result<()> {
    let first_number = u8::from(!numbers.contains(&0.0));
    let mut numbered_kernels = layout.ordered_kernels.iter().zip(u64::from(first_number)..);
    let cause = if layout.is_tray && layout.ordered_kernels.is_empty() {
        format!("{capture} is a tray whose rows are ambiguous, and they could be in reading order")
    } else if layout.is_tray && numbered_kernels.any(|(&kernel, number)| kernel != KernelId(number))
    {
        format!("{capture} is a tray, and in reading order they identify other kernels")
    } else if first_number == 1 && find_highest_number(numbers) == to_f64(layout.record_count) {
        format!("they end at {0}, but the {0} kernels of {capture} start at 0", layout.record_count)
    } else {
        return Ok(());
    };
    Err(Error::new(
        ErrorKind::InvalidInput,
        format!("its `kernel` numbers are ambiguous: {cause}"),
        "pass --numbering reading if they count row by row from 1, or --numbering detection if they are the `kernel` numbers in the table and images of `extract`",
    ))
}

/// Fails unless `capture` has a reading order whose length is the highest of `numbers`. A missing
/// or an extra kernel would shift every later number.
pub(super) fn check_reading_numbers(
    capture: &str,
    layout: &CaptureLayout,
    numbers: &[f64],
) -> Result<()> {
    let kernel_count = layout.ordered_kernels.len();
    let highest_number = find_highest_number(numbers);
    if kernel_count == 0 {
        bail!(
            InvalidInput,
            "{capture} has no reading order, because its rows are ambiguous",
            "use the `kernel` numbers in the image that `extract` writes without --labels, and pass --numbering detection"
        );
    } else if numbers.contains(&0.0) {
        bail!(
            InvalidInput,
            "it has the number 0 for {capture}, but reading order starts at 1",
            "add 1 to every number"
        );
    } else if highest_number != to_f64(kernel_count) {
        bail!(
            InvalidInput,
            "its reading order ends at {highest_number}, but {capture} has {kernel_count} complete kernels",
            "compare it with the image that `extract` writes without --labels, and give the last kernel a row even if it has no result"
        );
    }
    Ok(())
}

fn find_highest_number(numbers: &[f64]) -> f64 {
    numbers.iter().copied().fold(f64::MIN, f64::max)
}
