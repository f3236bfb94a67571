//! Parses and formats a method name with hyperparameters: `lda`, `cars:20`, `svm:10:0.5`.

use std::fmt;
use std::str::FromStr;

use az::SaturatingAs;
use seedsort_core::error::{Error, Result, bail, check_range};
use serde::{Serialize, Serializer};
use strum::VariantArray;

/// A hyperparameter's name and valid range.
#[derive(Debug, Clone, Copy)]
pub struct Hyperparameter {
    /// The name in error messages.
    pub(crate) name: &'static str,
    /// The inclusive lower limit.
    pub(crate) min: f64,
    /// The inclusive upper limit.
    pub(crate) max: f64,
    /// Whether a fractional value is invalid.
    pub(crate) is_integer: bool,
}

impl Hyperparameter {
    /// Describes an integer in `min..=max`.
    pub(crate) const fn integer(name: &'static str, min: u32, max: u32) -> Self {
        Self { name, min: min as f64, max: max as f64, is_integer: true }
    }

    /// Describes a real number in `min..=max`.
    pub(crate) const fn real(name: &'static str, min: f64, max: f64) -> Self {
        Self { name, min, max, is_integer: false }
    }

    fn parse_value(self, method_name: &str, text: &str) -> Result<f64> {
        let Self { name, min, max, is_integer } = self;
        let Some(value) =
            text.parse().ok().filter(|value: &f64| !is_integer || value.fract() == 0.0)
        else {
            bail!(
                InvalidArgument,
                "`{text}` cannot be {method_name}'s {name}",
                "give a number from {min} to {max}"
            );
        };
        check_range(&format!("{method_name}'s {name}"), value, min, max)?;
        Ok(value)
    }
}

/// An enum of methods that can be named on the command line.
pub trait MethodKind: VariantArray + Into<&'static str> + Copy {
    /// The separator written before the second parameter.
    const SECOND_SEPARATOR: &str = ":";

    /// Returns the hyperparameters that the method accepts, in positional order.
    fn hyperparameters(self) -> &'static [Hyperparameter];

    /// Returns the method's command-line name.
    fn name(self) -> String {
        self.into().to_owned()
    }

    /// Returns a spec with no parameter set.
    fn to_spec(self) -> MethodSpec<Self> {
        MethodSpec { kind: self, first_parameter: None, second_parameter: None }
    }

    /// Returns a spec with only the first parameter set.
    fn with_parameter(self, first_parameter: impl az::Cast<f64>) -> MethodSpec<Self> {
        MethodSpec {
            kind: self,
            first_parameter: Some(first_parameter.cast()),
            second_parameter: None,
        }
    }
}

/// A method and up to two hyperparameter values.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MethodSpec<K> {
    /// The method.
    pub kind: K,
    /// Value of the first of `MethodKind::hyperparameters`. `None` takes the default, or is
    /// searched over.
    pub(crate) first_parameter: Option<f64>,
    /// Value of the second hyperparameter. `None` is as in `first_parameter`.
    pub(crate) second_parameter: Option<f64>,
}

impl<K> MethodSpec<K> {
    /// Returns the first parameter as an integer, or `default` if it is not set.
    pub(crate) fn get_count_or(&self, default: usize) -> usize {
        self.first_parameter.map_or(default, SaturatingAs::saturating_as)
    }
}

impl<K: MethodKind> FromStr for MethodSpec<K> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parts = text.split(':').map(str::trim);
        let name = parts.next().unwrap_or_default();
        let Some(kind) = K::VARIANTS.iter().find(|kind| kind.name().eq_ignore_ascii_case(name))
        else {
            let valid_names =
                K::VARIANTS.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(", ");
            bail!(InvalidArgument, "`{name}` is not known", "choose from: {valid_names}");
        };
        let mut hyperparameters = kind.hyperparameters().iter();
        let mut values = Vec::new();
        for part in parts {
            let Some(hyperparameter) = hyperparameters.next() else {
                bail!(
                    InvalidArgument,
                    "`{text}` has more parameters than {name} takes",
                    "omit `:{part}`"
                );
            };
            values.push(hyperparameter.parse_value(name, part)?);
        }
        Ok(Self {
            kind: *kind,
            first_parameter: values.first().copied(),
            second_parameter: values.get(1).copied(),
        })
    }
}

impl<K: MethodKind> fmt::Display for MethodSpec<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind.name())?;
        for (separator, value) in
            [(":", self.first_parameter), (K::SECOND_SEPARATOR, self.second_parameter)]
        {
            match value {
                Some(value @ ..0.001) if value > 0.0 => write!(f, "{separator}{value:e}")?,
                Some(value) => write!(f, "{separator}{value}")?,
                None => {}
            }
        }
        Ok(())
    }
}

impl<K: MethodKind> Serialize for MethodSpec<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
