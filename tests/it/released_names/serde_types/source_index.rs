//! Finds the structs and enums in source files, and lists the names that serde gives them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};
use syn::{
    Attribute, Fields, GenericArgument, Ident, ItemEnum, ItemMod, ItemStruct, PathArguments, Type,
    Variant,
};

use super::attributes::{SerdeOptions, derives_serde, is_test_only};

pub struct SerializedType {
    /// The Rust name and the file, for failure messages.
    pub location: String,
    /// Keys and variants, including flattened ones. A variant's field is `variant.field`.
    pub names: BTreeSet<String>,
}

pub struct SourceFile {
    path: PathBuf,
    syntax: syn::File,
}

impl SourceFile {
    pub fn parse(path: &Path, source: &str) -> Self {
        let syntax = syn::parse_file(source).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        Self { path: path.to_owned(), syntax }
    }
}

/// Parses the Rust files under `directory`, except test modules.
pub fn parse_directory(directory: &Path) -> Vec<SourceFile> {
    let paths: BTreeSet<_> =
        fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    let mut files = Vec::new();
    for path in paths.iter().filter(|path| path.file_stem().unwrap() != "tests") {
        if path.is_dir() {
            files.extend(parse_directory(path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(SourceFile::parse(path, &fs::read_to_string(path).unwrap()));
        }
    }
    files
}

enum Members<'a> {
    Struct(&'a Fields),
    Enum(Vec<&'a Variant>),
}

struct Definition<'a> {
    path: &'a Path,
    identifier: &'a Ident,
    attributes: &'a [Attribute],
    members: Members<'a>,
}

/// Every struct and enum outside test code.
pub struct SourceIndex<'a> {
    definitions: Vec<Definition<'a>>,
    /// The file that is being visited.
    current_path: &'a Path,
}

impl<'a> Visit<'a> for SourceIndex<'a> {
    fn visit_item_mod(&mut self, item: &'a ItemMod) {
        if !is_test_only(&item.attrs) {
            visit::visit_item_mod(self, item);
        }
    }

    fn visit_item_struct(&mut self, item: &'a ItemStruct) {
        self.add_definition(&item.ident, &item.attrs, Members::Struct(&item.fields));
    }

    fn visit_item_enum(&mut self, item: &'a ItemEnum) {
        self.add_definition(
            &item.ident,
            &item.attrs,
            Members::Enum(item.variants.iter().collect()),
        );
    }
}

impl<'a> SourceIndex<'a> {
    pub fn new(files: &'a [SourceFile]) -> Self {
        let mut index = Self { definitions: Vec::new(), current_path: Path::new("") };
        for file in files {
            index.current_path = &file.path;
            index.visit_file(&file.syntax);
        }
        index
    }

    fn add_definition(
        &mut self,
        identifier: &'a Ident,
        attributes: &'a [Attribute],
        members: Members<'a>,
    ) {
        self.definitions.push(Definition {
            path: self.current_path,
            identifier,
            attributes,
            members,
        });
    }

    /// Returns the types that derive a serde trait and have at least one serialized name.
    pub fn list_serialized_types(&self) -> Vec<SerializedType> {
        self.definitions
            .iter()
            .filter(|definition| derives_serde(definition.attributes))
            .map(|definition| SerializedType {
                location: format!("{} in {}", definition.identifier, definition.path.display()),
                names: self.list_names(definition),
            })
            .filter(|serialized_type| !serialized_type.names.is_empty())
            .collect()
    }

    fn list_names(&self, definition: &Definition) -> BTreeSet<String> {
        let options = SerdeOptions::parse(definition.attributes);
        let mut names = BTreeSet::new();
        if ["transparent", "from", "try_from", "into"].iter().any(|option| options.has(option)) {
            return names;
        }
        names.extend(
            ["tag", "content"].iter().flat_map(|key| options.get_value(key)).map(Into::into),
        );
        let case_rule = options.get_value("rename_all");
        match &definition.members {
            Members::Struct(fields) => {
                names.extend(self.list_field_names(fields, case_rule, definition.path));
            }
            Members::Enum(variants) => {
                for variant in variants {
                    names.extend(self.list_variant_names(variant, &options, definition.path));
                }
            }
        }
        names
    }

    fn list_variant_names(
        &self,
        variant: &Variant,
        enum_options: &SerdeOptions,
        path: &Path,
    ) -> Vec<String> {
        let options = SerdeOptions::parse(&variant.attrs);
        if options.has("skip") {
            return Vec::new();
        }
        let case_rule =
            options.get_value("rename_all").or(enum_options.get_value("rename_all_fields"));
        let field_names = self.list_field_names(&variant.fields, case_rule, path);
        if options.has("untagged") || enum_options.has("untagged") {
            return field_names;
        }
        let name =
            options.get_serialized_name(&variant.ident, enum_options.get_value("rename_all"));
        let mut names: Vec<_> = field_names.iter().map(|field| format!("{name}.{field}")).collect();
        names.push(name);
        names
    }

    fn list_field_names(
        &self,
        fields: &Fields,
        case_rule: Option<&str>,
        path: &Path,
    ) -> Vec<String> {
        let mut names = Vec::new();
        for field in fields {
            let options = SerdeOptions::parse(&field.attrs);
            if options.has("flatten") {
                let definition = self.resolve_type(&field.ty, path);
                names.extend(definition.into_iter().flat_map(|inner| self.list_names(inner)));
            } else if let Some(identifier) = &field.ident
                && !options.has("skip")
            {
                names.push(options.get_serialized_name(identifier, case_rule));
            }
        }
        names
    }

    /// Returns the serde type that `field_type` names in the file `path`, through references,
    /// newtypes and wrappers such as `Option`. Of several types with that name, it returns the
    /// nearest in the directory tree. A type parameter or a map has no definition.
    fn resolve_type(&self, field_type: &Type, path: &Path) -> Option<&Definition<'a>> {
        let segment = match field_type {
            Type::Reference(reference) => return self.resolve_type(&reference.elem, path),
            Type::Path(type_path) => type_path.path.segments.last()?,
            _ => return None,
        };
        if ["Option", "Box", "Arc"].iter().any(|wrapper| segment.ident == wrapper)
            && let PathArguments::AngleBracketed(generics) = &segment.arguments
            && let Some(GenericArgument::Type(inner)) = generics.args.first()
        {
            return self.resolve_type(inner, path);
        }
        let count_common_components = |definition: &&Definition| {
            definition.path.iter().zip(path).take_while(|(left, right)| left == right).count()
        };
        let mut candidates: Vec<_> =
            self.definitions.iter().filter(|other| *other.identifier == segment.ident).collect();
        candidates.sort_by_key(count_common_components);
        candidates.into_iter().rev().find_map(|definition| self.resolve_newtype(definition))
    }

    /// Returns the serde type inside a newtype, or else `definition` if it is a serde type.
    fn resolve_newtype<'b>(&'b self, definition: &'b Definition<'a>) -> Option<&'b Definition<'a>> {
        match &definition.members {
            Members::Struct(Fields::Unnamed(fields)) if fields.unnamed.len() == 1 => {
                self.resolve_type(&fields.unnamed[0].ty, definition.path)
            }
            _ => derives_serde(definition.attributes).then_some(definition),
        }
    }
}
