//! The sorter's address space: a variable for each tag, and a method for each command.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;
use opcua::server::address_space::{AddressSpace, MethodBuilder, ObjectBuilder, VariableBuilder};
use opcua::server::diagnostics::NamespaceMetadata;
use opcua::server::node_manager::memory::InMemoryNodeManagerImpl;
use opcua::server::node_manager::{MethodCall, RequestContext, ServerContext};
use opcua::sync::RwLock;
use opcua::types::{
    Argument, DataTypeId, MessageSecurityMode, NodeId, ObjectId, ObjectTypeId, QualifiedName,
    StatusCode, VariableTypeId, Variant,
};

use super::access::{ACTOR_ORIGIN, AccessControl};
use crate::integration::tags;
use crate::tag_value::TagValue;
use crate::{ControllerHandle, command_table};

const NAMESPACE_URI: &str = "urn:seedsort";
const ROOT_NAME: &str = "Sorter";

/// Node manager that exposes the tags and executes method calls.
pub(crate) struct SorterNodeManager {
    namespace_index: u16,
    controller: ControllerHandle,
    access: Arc<AccessControl>,
}

impl From<TagValue> for Variant {
    fn from(value: TagValue) -> Self {
        match value {
            TagValue::Boolean(flag) => flag.into(),
            TagValue::Integer(integer) => integer.into(),
            TagValue::Float(float) => float.into(),
            TagValue::Text(text) => text.into(),
        }
    }
}

fn get_data_type(value: &TagValue) -> DataTypeId {
    match value {
        TagValue::Boolean(_) => DataTypeId::Boolean,
        TagValue::Integer(_) => DataTypeId::Int64,
        TagValue::Float(_) => DataTypeId::Double,
        TagValue::Text(_) => DataTypeId::String,
    }
}

/// Converts a string, or an integer of any width, to a tag value. Floats and booleans give `None`.
fn parse_variant(variant: &Variant) -> Option<TagValue> {
    match (variant, variant.cast(opcua::types::VariantScalarTypeId::Int64)) {
        (Variant::String(text), _) => Some(TagValue::Text(text.as_ref().to_owned())),
        (Variant::Float(_) | Variant::Double(_) | Variant::Boolean(_), _) => None,
        (_, Variant::Int64(integer)) => Some(TagValue::Integer(integer)),
        _ => None,
    }
}

impl SorterNodeManager {
    /// Registers the namespace, and adds the root object, variables and methods to `address_space`.
    pub(crate) fn new(
        context: &ServerContext,
        address_space: &mut AddressSpace,
        controller: ControllerHandle,
        access: Arc<AccessControl>,
    ) -> Self {
        let namespace_index =
            context.type_tree.write().namespaces_mut().add_namespace(NAMESPACE_URI);
        address_space.add_namespace(NAMESPACE_URI, namespace_index);
        let manager = Self { namespace_index, controller, access };
        ObjectBuilder::new(
            &manager.build_node_id(ROOT_NAME),
            manager.build_browse_name(ROOT_NAME),
            ROOT_NAME,
        )
        .has_type_definition(ObjectTypeId::BaseObjectType)
        .organized_by(ObjectId::ObjectsFolder)
        .insert(address_space);
        for (path, value) in tags::build_tags(&manager.controller.get_status()) {
            let (parent, name) = manager.ensure_parent(address_space, &path);
            VariableBuilder::new(
                &manager.build_node_id(&path),
                manager.build_browse_name(name),
                name,
            )
            .data_type(get_data_type(&value))
            .value(value)
            .has_type_definition(VariableTypeId::BaseDataVariableType)
            .component_of(parent)
            .insert(address_space);
        }
        let build_argument = |(name, example_value): (&str, TagValue)| Argument {
            name: name.into(),
            data_type: get_data_type(&example_value).into(),
            value_rank: -1,
            array_dimensions: None,
            description: Default::default(),
        };
        let outputs =
            [("Done", TagValue::Boolean(false)), ("Refusal", TagValue::Text(String::new()))]
                .map(build_argument);
        for (name, definition) in command_table::list_methods() {
            let method = MethodBuilder::new(
                &manager.build_node_id(name),
                manager.build_browse_name(name),
                name,
            )
            .component_of(manager.build_node_id(ROOT_NAME));
            let method = match definition.argument.get_name_and_default().map(build_argument) {
                Some(input) => method.input_args(
                    address_space,
                    &manager.build_node_id(&format!("{name}/Input")),
                    &[input],
                ),
                None => method,
            };
            method
                .output_args(
                    address_space,
                    &manager.build_node_id(&format!("{name}/Output")),
                    &outputs,
                )
                .executable(true)
                .user_executable(true)
                .insert(address_space);
        }
        manager
    }

    /// Returns the string node ID of `path` in the sorter's namespace.
    pub(crate) fn build_node_id(&self, path: &str) -> NodeId {
        NodeId::new(self.namespace_index, path.to_owned())
    }

    fn build_browse_name(&self, name: &str) -> QualifiedName {
        QualifiedName::new(self.namespace_index, name)
    }

    /// Creates the missing ancestors of `path`. Returns the parent's ID and the last path segment.
    fn ensure_parent<'a>(
        &self,
        address_space: &mut AddressSpace,
        path: &'a str,
    ) -> (NodeId, &'a str) {
        let Some((parent_path, name)) = path.rsplit_once('/') else {
            return (self.build_node_id(ROOT_NAME), path);
        };
        if !address_space.node_exists(&self.build_node_id(parent_path)) {
            let (parent, name) = self.ensure_parent(address_space, parent_path);
            ObjectBuilder::new(
                &self.build_node_id(parent_path),
                self.build_browse_name(name),
                name,
            )
            .has_type_definition(ObjectTypeId::BaseObjectType)
            .component_of(parent)
            .insert(address_space);
        }
        (self.build_node_id(parent_path), name)
    }

    /// Authorises and executes `call`. A command that the controller rejects still has status
    /// `Good`; the output arguments carry the cause.
    async fn handle_method_call(
        &self,
        context: &RequestContext,
        call: &MethodCall,
    ) -> Result<Vec<Variant>, StatusCode> {
        let is_encrypted =
            context.session.read().message_security_mode() == MessageSecurityMode::SignAndEncrypt;
        let session =
            self.access.authenticator.validate_session(&context.token.0).filter(|_| is_encrypted);
        let identity = session.ok_or(StatusCode::BadUserAccessDenied)?;
        let (_, definition) = command_table::list_methods()
            .find(|(name, _)| self.build_node_id(name) == *call.method_id())
            .ok_or(StatusCode::BadMethodInvalid)?;
        let command = definition
            .build_from_value(call.arguments().first().and_then(parse_variant))
            .map_err(|_| StatusCode::BadInvalidArgument)?;
        if identity.role < definition.required_role {
            return Err(StatusCode::BadUserAccessDenied);
        }
        let outcome = self
            .controller
            .submit_command(command, format!("{} {ACTOR_ORIGIN}", identity.name))
            .await;
        Ok(vec![
            outcome.is_ok().into(),
            outcome.as_ref().err().map_or("", |error| error.cause()).into(),
        ])
    }
}

#[async_trait]
impl InMemoryNodeManagerImpl for SorterNodeManager {
    async fn init(&self, _: &mut AddressSpace, _: ServerContext) {}

    fn name(&self) -> &str {
        ROOT_NAME
    }

    fn namespaces(&self) -> Vec<NamespaceMetadata> {
        vec![NamespaceMetadata {
            namespace_uri: NAMESPACE_URI.to_owned(),
            namespace_index: self.namespace_index,
            ..Default::default()
        }]
    }

    async fn call(
        &self,
        context: &RequestContext,
        _: &RwLock<AddressSpace>,
        calls: &mut [&mut &mut MethodCall],
    ) -> Result<(), StatusCode> {
        // Submitted in order and awaited concurrently, so that `Abort` does not wait for an earlier
        // call in this request.
        let pending: Vec<_> =
            calls.iter().map(|call| self.handle_method_call(context, call)).collect();
        let results = join_all(pending).await;
        for (call, result) in calls.iter_mut().zip(results) {
            match result {
                Ok(outputs) => {
                    call.set_outputs(outputs);
                    call.set_status(StatusCode::Good);
                }
                Err(code) => call.set_status(code),
            }
        }
        Ok(())
    }
}
