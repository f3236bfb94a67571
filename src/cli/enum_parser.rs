//! Parses a library's enum on the command line, so that no library depends on `clap`.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use strum::{EnumMessage, VariantArray};

/// Creates a parser that accepts each variant's name, and shows its doc comment as help.
pub(super) fn create_enum_parser<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray + EnumMessage + Into<&'static str> + Copy + Send + Sync,
{
    let possible_values = T::VARIANTS.iter().map(|&variant| {
        let help = variant.get_documentation().unwrap_or_default().trim().trim_end_matches('.');
        PossibleValue::new(Into::<&str>::into(variant)).help(help.replace('\n', " "))
    });
    PossibleValuesParser::new(possible_values).map(|name| {
        let variant = T::VARIANTS.iter().find(|&&variant| variant.into() == name);
        *variant.expect("the parser accepts only the variants' names")
    })
}
