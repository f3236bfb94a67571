//! Parses the `derive`, `cfg` and `serde` attributes that determine serialized names.

use std::collections::HashMap;

use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, ExprLit, Ident, Lit, Meta, Token};

/// Returns the arguments of every attribute called `name`.
fn list_arguments(attributes: &[Attribute], name: &str) -> Vec<Meta> {
    let parser = Punctuated::<Meta, Token![,]>::parse_terminated;
    let matching = attributes.iter().filter(|attribute| attribute.path().is_ident(name));
    matching.flat_map(|attribute| attribute.parse_args_with(parser).unwrap()).collect()
}

fn get_argument_name(argument: &Meta) -> String {
    argument.path().segments.last().unwrap().ident.to_string()
}

pub fn derives_serde(attributes: &[Attribute]) -> bool {
    list_arguments(attributes, "derive")
        .iter()
        .any(|argument| matches!(&*get_argument_name(argument), "Serialize" | "Deserialize"))
}

pub fn is_test_only(attributes: &[Attribute]) -> bool {
    list_arguments(attributes, "cfg").iter().any(|argument| argument.path().is_ident("test"))
}

/// The `#[serde(...)]` options of a type, variant or field. A flag has an empty value.
pub struct SerdeOptions(HashMap<String, String>);

impl SerdeOptions {
    pub fn parse(attributes: &[Attribute]) -> Self {
        let parse_option = |argument: Meta| {
            let name = get_argument_name(&argument);
            let value = match argument {
                Meta::Path(_) => String::new(),
                Meta::NameValue(option) => match option.value {
                    Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => text.value(),
                    _ => panic!("the value of #[serde({name})] is not a string"),
                },
                Meta::List(_) if name == "bound" => String::new(),
                Meta::List(_) => panic!("#[serde({name}(...))] is not supported by this test"),
            };
            (name, value)
        };
        Self(list_arguments(attributes, "serde").into_iter().map(parse_option).collect())
    }

    pub fn get_value(&self, option: &str) -> Option<&str> {
        self.0.get(option).map(String::as_str)
    }

    pub fn has(&self, option: &str) -> bool {
        self.0.contains_key(option)
    }

    /// Returns the serialized name of the field or variant `identifier`, which has these options.
    /// `case_rule` is the `rename_all` of its parent.
    pub fn get_serialized_name(&self, identifier: &Ident, case_rule: Option<&str>) -> String {
        let name = identifier.unraw().to_string();
        match (self.get_value("rename"), case_rule) {
            (Some(renamed), _) => renamed.to_owned(),
            (None, None) => name,
            (None, Some("lowercase")) => name.to_lowercase(),
            (None, Some("snake_case")) => convert_to_snake_case(&name),
            (None, Some("kebab-case")) => convert_to_snake_case(&name).replace('_', "-"),
            (None, Some(rule)) => panic!("rename_all = {rule:?} is not supported by this test"),
        }
    }
}

fn convert_to_snake_case(name: &str) -> String {
    let mut converted = String::new();
    for character in name.chars() {
        if character.is_uppercase() && !converted.is_empty() {
            converted.push('_');
        }
        converted.push(character.to_ascii_lowercase());
    }
    converted
}
