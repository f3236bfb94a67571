//! The shape of a graph's input, and of a batch of rows in it.

use seedsort_core::error::{Result, bail};
use seedsort_core::limits;

/// How a graph takes its input rows. A row is the features of one kernel or patch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct InputLayout {
    /// The shape of one row, without the batch dimension.
    pub row_shape: Vec<usize>,
    /// Whether the input has a leading batch dimension.
    pub has_batch_dimension: bool,
    /// The batch size that the graph requires, or `None` if it is dynamic.
    pub fixed_batch_size: Option<usize>,
}

impl InputLayout {
    /// Matches a graph's input `sizes`, in which `None` is dynamic, to `recipe_shape`. Accepts
    /// `[N,B]`, `[N,1,B]`, `[N,B,1]`, `[B]` and similar, and likewise for a matrix or a cube.
    pub(crate) fn resolve(sizes: &[Option<usize>], recipe_shape: &[usize]) -> Result<Self> {
        let has_batch_dimension = sizes.len() > 1;
        let fixed_batch_size = if has_batch_dimension { sizes[0] } else { Some(1) };
        let row_sizes = &sizes[usize::from(has_batch_dimension)..];
        let feature_count: usize = recipe_shape.iter().product();
        let is_flat = row_sizes.iter().filter(|&&size| size != Some(1)).count() < 2;
        let expected_sizes = if is_flat {
            vec![feature_count]
        } else {
            recipe_shape.iter().copied().filter(|&size| size > 1).collect()
        };
        let row_shape = fill_dynamic_sizes(row_sizes, &expected_sizes);
        let shape_text = format_shape(sizes);
        if !is_flat && !row_shape.iter().filter(|&&size| size > 1).eq(&expected_sizes) {
            let input_kind = ["spectrum", "matrix", "cube"][recipe_shape.len() - 1];
            let recipe_shape =
                format_shape(&recipe_shape.iter().copied().map(Some).collect::<Vec<_>>());
            bail!(
                InvalidModel,
                "the model's input is {shape_text}, which is not one {input_kind} for each kernel",
                "export it to take a batch of {recipe_shape}; or, for a model of images, give the recipe its [cube] or the step `pairs`"
            );
        }
        let value_count: usize = row_shape.iter().product();
        if value_count != feature_count {
            bail!(
                InvalidModel,
                "the model takes {value_count} values (its input is {shape_text}), but the recipe's spectrum gives {feature_count}",
                "make spectrum.wavelengths_nm and spectrum.steps match those of training, or use the model made for this recipe"
            );
        }
        if fixed_batch_size.is_some_and(|size| size > limits::MAX_FIXED_BATCH_SIZE) {
            bail!(
                InvalidModel,
                "the model's input is {shape_text}, whose fixed batch size is too large",
                "export it with a dynamic batch size"
            );
        }
        Ok(Self { row_shape, has_batch_dimension, fixed_batch_size })
    }

    /// Returns the number of values in one row.
    pub(crate) fn feature_count(&self) -> usize {
        self.row_shape.iter().product()
    }

    /// Returns the maximum number of rows in one engine call.
    pub(crate) fn get_max_batch_size(&self) -> usize {
        self.fixed_batch_size.unwrap_or_else(|| {
            (limits::MAX_BATCH_VALUES / self.feature_count()).clamp(1, limits::MAX_BATCH_SIZE)
        })
    }

    /// Returns the size of each axis of an input tensor that holds `row_count` rows.
    pub(crate) fn iter_batch_shape(&self, row_count: usize) -> impl Iterator<Item = usize> {
        let batch_size = self.has_batch_dimension.then_some(row_count);
        batch_size.into_iter().chain(self.row_shape.iter().copied())
    }
}

/// Pairs each axis whose size is not 1 with the next of `expected_sizes`, which it takes if it is
/// dynamic.
fn fill_dynamic_sizes(sizes: &[Option<usize>], expected_sizes: &[usize]) -> Vec<usize> {
    let mut remaining_sizes = expected_sizes.iter().copied();
    let resolve_size = |&size: &Option<usize>| {
        if size == Some(1) { 1 } else { size.or(remaining_sizes.next()).unwrap_or(1) }
    };
    sizes.iter().map(resolve_size).collect()
}

/// Formats a shape as `[N, 1, 24]`, where `N` is a dynamic size.
pub fn format_shape(sizes: &[Option<usize>]) -> String {
    let sizes = sizes.iter().map(|size| size.map_or("N".to_owned(), |size| size.to_string()));
    format!("[{}]", sizes.collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_axes_of_a_cube_must_match_the_recipe_in_order() {
        let resolve_shape = |sizes: &[Option<usize>]| {
            InputLayout::resolve(sizes, &[5, 8, 4]).ok().map(|layout| layout.row_shape)
        };
        assert_eq!(resolve_shape(&[None, Some(1), Some(5), None, None]), Some(vec![1, 5, 8, 4]));
        assert_eq!(resolve_shape(&[None, None]), Some(vec![160]));
        assert_eq!(resolve_shape(&[None, Some(8), Some(4), Some(5)]), None);
        assert_eq!(resolve_shape(&[None, Some(159)]), None);
        assert_eq!(resolve_shape(&[Some(limits::MAX_FIXED_BATCH_SIZE + 1), Some(160)]), None);
    }
}
