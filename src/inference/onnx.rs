//! The parts of ONNX's protobuf schema that affect what a model computes.
//!
//! Some nested messages stay encoded as bytes. Documentation fields are dropped.

use std::collections::HashSet;

use prost::Message;
use prost::bytes::Bytes;

/// `TensorProto.DataType`.
pub mod element {
    /// 32-bit float.
    pub const FLOAT: i32 = 1;
    /// Unsigned 8-bit integer.
    pub(crate) const UINT8: i32 = 2;
    /// Signed 8-bit integer.
    pub(crate) const INT8: i32 = 3;
    /// Signed 32-bit integer.
    pub(crate) const INT32: i32 = 6;
    /// Signed 64-bit integer.
    pub const INT64: i32 = 7;
    /// Boolean.
    pub(crate) const BOOL: i32 = 9;
    /// 16-bit IEEE float.
    pub(crate) const FLOAT16: i32 = 10;
    /// 64-bit float.
    pub(crate) const DOUBLE: i32 = 11;
}

/// `AttributeProto.AttributeType`.
mod attribute_kind {
    pub(crate) const INT: i32 = 2;
    pub(crate) const INTS: i32 = 7;
}

/// `ModelProto`.
#[derive(Clone, Message)]
pub struct Model {
    /// Version of the ONNX file format.
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    /// Name of the exporter.
    #[prost(string, tag = "2")]
    pub producer_name: String,
    /// The main graph.
    #[prost(message, required, tag = "7")]
    pub graph: Graph,
    /// Operator set version of each domain in use.
    #[prost(message, repeated, tag = "8")]
    pub opset_import: Vec<OperatorSet>,
    /// Model-local functions, each an encoded `Function`.
    #[prost(bytes = "bytes", repeated, tag = "25")]
    pub functions: Vec<Bytes>,
}

/// `FunctionProto`. It is never encoded, so unused fields are omitted.
#[derive(Clone, Message)]
pub struct Function {
    /// Matches the `op_type` of a calling node.
    #[prost(string, tag = "1")]
    pub name: String,
    /// Parameter names.
    #[prost(string, repeated, tag = "4")]
    pub input: Vec<String>,
    /// Result names.
    #[prost(string, repeated, tag = "5")]
    pub output: Vec<String>,
    /// The function body.
    #[prost(message, repeated, tag = "7")]
    pub node: Vec<Node>,
    /// Matches the `domain` of a calling node.
    #[prost(string, tag = "10")]
    pub domain: String,
    /// Distinguishes functions with the same name and domain.
    #[prost(string, tag = "13")]
    pub overload: String,
}

/// `OperatorSetIdProto`.
#[derive(Clone, Message)]
pub struct OperatorSet {
    /// Empty or `ai.onnx` for the standard operators.
    #[prost(string, required, tag = "1")]
    pub domain: String,
    /// Operator set version of the domain.
    #[prost(int64, tag = "2")]
    pub version: i64,
}

/// `GraphProto`.
#[derive(Clone, Message)]
pub struct Graph {
    /// Nodes, normally in topological order.
    #[prost(message, repeated, tag = "1")]
    pub node: Vec<Node>,
    /// Name of the graph.
    #[prost(string, tag = "2")]
    pub name: String,
    /// Constant tensors, such as weights.
    #[prost(message, repeated, tag = "5")]
    pub initializer: Vec<Tensor>,
    /// Graph inputs. Old exporters also list the initializers here.
    #[prost(message, repeated, tag = "11")]
    pub input: Vec<ValueInfo>,
    /// Graph outputs.
    #[prost(message, repeated, tag = "12")]
    pub output: Vec<ValueInfo>,
    /// Encoded sparse constant tensors.
    #[prost(bytes = "bytes", repeated, tag = "15")]
    pub sparse_initializer: Vec<Bytes>,
}

/// `NodeProto`.
#[derive(Clone, Message)]
pub struct Node {
    /// Input value names. An empty name is an omitted optional input.
    #[prost(string, repeated, tag = "1")]
    pub input: Vec<String>,
    /// Output value names.
    #[prost(string, repeated, tag = "2")]
    pub output: Vec<String>,
    /// Node name, which may be empty.
    #[prost(string, tag = "3")]
    pub name: String,
    /// Operator name, such as `Conv`.
    #[prost(string, tag = "4")]
    pub op_type: String,
    /// Operator attributes.
    #[prost(message, repeated, tag = "5")]
    pub attribute: Vec<Attribute>,
    /// Operator domain. Empty for the standard operators.
    #[prost(string, tag = "7")]
    pub domain: String,
    /// Overload of the called function, if any.
    #[prost(string, tag = "8")]
    pub overload: String,
}

/// `AttributeProto`. `kind` selects the field that holds the value.
#[derive(Clone, Message)]
pub struct Attribute {
    /// Attribute name, such as `axis`.
    #[prost(string, tag = "1")]
    pub name: String,
    /// Float value.
    #[prost(float, optional, tag = "2")]
    pub f: Option<f32>,
    /// Integer value.
    #[prost(int64, optional, tag = "3")]
    pub i: Option<i64>,
    /// String value.
    #[prost(bytes = "bytes", optional, tag = "4")]
    pub s: Option<Bytes>,
    /// Encoded `Tensor`.
    #[prost(bytes = "bytes", optional, tag = "5")]
    pub t: Option<Bytes>,
    /// Encoded `Graph`.
    #[prost(bytes = "bytes", optional, tag = "6")]
    pub g: Option<Bytes>,
    /// List of floats.
    #[prost(float, repeated, packed = "false", tag = "7")]
    pub floats: Vec<f32>,
    /// List of integers.
    #[prost(int64, repeated, packed = "false", tag = "8")]
    pub ints: Vec<i64>,
    /// List of strings.
    #[prost(bytes = "bytes", repeated, tag = "9")]
    pub strings: Vec<Bytes>,
    /// List of encoded `Tensor`s.
    #[prost(bytes = "bytes", repeated, tag = "10")]
    pub tensors: Vec<Bytes>,
    /// Encoded `Type`.
    #[prost(bytes = "bytes", optional, tag = "14")]
    pub tp: Option<Bytes>,
    /// `AttributeProto.AttributeType`, such as 2 for `INT` and 7 for `INTS`.
    #[prost(int32, tag = "20")]
    pub kind: i32,
    /// Encoded sparse tensor.
    #[prost(bytes = "bytes", optional, tag = "22")]
    pub sparse_tensor: Option<Bytes>,
}

/// `TensorProto`. The values are in `raw_data`, in one typed field or in an external file.
#[derive(Clone, Message)]
pub struct Tensor {
    /// Size of each axis. Empty for a scalar.
    #[prost(int64, repeated, packed = "false", tag = "1")]
    pub dims: Vec<i64>,
    /// One of the `element` constants.
    #[prost(int32, tag = "2")]
    pub data_type: i32,
    /// Values of a 32-bit float tensor.
    #[prost(float, repeated, tag = "4")]
    pub float_data: Vec<f32>,
    /// Values of an `INT32` tensor, or of a narrower type.
    #[prost(int32, repeated, tag = "5")]
    pub int32_data: Vec<i32>,
    /// Values of a string tensor.
    #[prost(bytes = "bytes", repeated, tag = "6")]
    pub string_data: Vec<Bytes>,
    /// Values of an `INT64` tensor.
    #[prost(int64, repeated, tag = "7")]
    pub int64_data: Vec<i64>,
    /// Name by which nodes refer to the tensor.
    #[prost(string, tag = "8")]
    pub name: String,
    /// Values as little-endian bytes, in row-major order.
    #[prost(bytes = "bytes", optional, tag = "9")]
    pub raw_data: Option<Bytes>,
    /// Values of a 64-bit float tensor.
    #[prost(double, repeated, tag = "10")]
    pub double_data: Vec<f64>,
    /// Values of an unsigned 32-bit or 64-bit tensor.
    #[prost(uint64, repeated, tag = "11")]
    pub uint64_data: Vec<u64>,
    /// The `location`, `offset` and `length` of values in an external file.
    #[prost(message, repeated, tag = "13")]
    pub external_data: Vec<StringEntry>,
}

/// `StringStringEntryProto`.
#[derive(Clone, Message)]
pub struct StringEntry {
    /// Entry name, such as `location`.
    #[prost(string, tag = "1")]
    pub key: String,
    /// Entry value. Numbers are decimal text.
    #[prost(string, tag = "2")]
    pub value: String,
}

/// `ValueInfoProto`: a graph input or output.
#[derive(Clone, Message)]
pub struct ValueInfo {
    /// Name by which nodes refer to the value.
    #[prost(string, tag = "1")]
    pub name: String,
    /// Type of the value.
    #[prost(message, required, tag = "2")]
    pub kind: Type,
}

/// `TypeProto`, reduced to tensor types.
#[derive(Clone, Message)]
pub struct Type {
    /// `None` for a sequence or a map.
    #[prost(message, optional, tag = "1")]
    pub tensor: Option<TensorType>,
}

/// `TypeProto.Tensor`.
#[derive(Clone, Message)]
pub struct TensorType {
    /// One of the `element` constants.
    #[prost(int32, tag = "1")]
    pub element_type: i32,
    /// `None` if the rank is unknown.
    #[prost(message, optional, tag = "2")]
    pub shape: Option<Shape>,
}

/// `TensorShapeProto`.
#[derive(Clone, Message)]
pub struct Shape {
    /// One entry per axis.
    #[prost(message, repeated, tag = "1")]
    pub dim: Vec<Dimension>,
}

/// `TensorShapeProto.Dimension`.
#[derive(Clone, Message)]
pub struct Dimension {
    /// Fixed size.
    #[prost(int64, optional, tag = "1")]
    pub value: Option<i64>,
    /// Symbolic name of a dynamic size.
    #[prost(string, optional, tag = "2")]
    pub param: Option<String>,
}

impl Model {
    /// Returns the version of the standard operator set, or 0 if it is not imported.
    pub fn opset(&self) -> i64 {
        let standard_set =
            self.opset_import.iter().find(|set| matches!(&*set.domain, "" | "ai.onnx"));
        standard_set.map_or(0, |set| set.version)
    }
}

impl Graph {
    /// Returns the constant tensor called `name`.
    pub(crate) fn find_initializer(&self, name: &str) -> Option<&Tensor> {
        self.initializer.iter().find(|tensor| tensor.name == name)
    }

    /// Returns the node that has the output `name`.
    pub(crate) fn find_producer(&self, name: &str) -> Option<&Node> {
        self.node.iter().find(|node| node.output.iter().any(|output| output == name))
    }

    /// Returns the tensor called `name`, from an initializer or a `Constant` node.
    pub(crate) fn find_constant(&self, name: &str) -> Option<Tensor> {
        self.find_initializer(name).cloned().or_else(|| {
            let node = self.find_producer(name).filter(|node| node.op_type == "Constant")?;
            Tensor::decode(node.get_attribute("value")?.t.clone()?).ok()
        })
    }

    /// Returns whether any node has a subgraph, which may use values other than the node's inputs.
    pub(crate) fn has_subgraphs(&self) -> bool {
        self.node.iter().flat_map(|node| &node.attribute).any(|attribute| attribute.g.is_some())
    }

    /// Removes nodes and initializers that no output depends on, unless there are subgraphs.
    pub(crate) fn prune(&mut self) {
        if self.has_subgraphs() {
            return;
        }
        let mut required_values: HashSet<String> =
            self.output.iter().map(|value_info| value_info.name.clone()).collect();
        self.node.reverse();
        self.node.retain(|node| {
            let is_used = node.output.iter().any(|output| required_values.contains(output));
            required_values
                .extend(node.input.iter().filter(|name| is_used && !name.is_empty()).cloned());
            is_used
        });
        self.node.reverse();
        self.initializer.retain(|tensor| required_values.contains(&tensor.name));
    }
}

impl Node {
    /// Creates a standard-domain node with one output and no attributes.
    pub fn new(op_type: &str, inputs: &[&str], output: &str) -> Self {
        Self {
            op_type: op_type.to_owned(),
            input: inputs.iter().map(|&name| name.to_owned()).collect(),
            output: vec![output.to_owned()],
            ..Self::default()
        }
    }

    /// Adds an integer attribute.
    pub fn with_int(mut self, name: &str, value: i64) -> Self {
        self.attribute.push(Attribute {
            name: name.into(),
            i: Some(value),
            kind: attribute_kind::INT,
            ..Attribute::default()
        });
        self
    }

    /// Adds an integer list attribute.
    pub fn with_ints(mut self, name: &str, ints: &[i64]) -> Self {
        let ints = ints.to_vec();
        self.attribute.push(Attribute {
            name: name.into(),
            ints,
            kind: attribute_kind::INTS,
            ..Attribute::default()
        });
        self
    }

    /// Returns the name of the input at `index`, or `None` if it is omitted.
    pub(crate) fn get_input(&self, index: usize) -> Option<&str> {
        self.input.get(index).map(String::as_str).filter(|name| !name.is_empty())
    }

    /// Returns the attribute called `name`.
    pub(crate) fn get_attribute(&self, name: &str) -> Option<&Attribute> {
        self.attribute.iter().find(|attribute| attribute.name == name)
    }

    /// Returns the value of the integer attribute `name`.
    pub(crate) fn get_int(&self, name: &str) -> Option<i64> {
        self.get_attribute(name)?.i
    }

    /// Returns the values of the integer list attribute `name`, which are empty if it is absent.
    pub(crate) fn get_ints(&self, name: &str) -> &[i64] {
        self.get_attribute(name).map_or(&[], |attribute| &attribute.ints)
    }

    /// Returns the value of the float attribute `name`.
    pub(crate) fn get_float(&self, name: &str) -> Option<f32> {
        self.get_attribute(name)?.f
    }

    /// Returns whether this is a `Gemm` with `alpha` = `beta` = 1 and no `transA`.
    pub(crate) fn is_dense_gemm(&self) -> bool {
        let factors = ["alpha", "beta"].map(|name| self.get_float(name).unwrap_or(1.0));
        self.op_type == "Gemm" && factors == [1.0; 2] && self.get_int("transA").unwrap_or(0) == 0
    }

    /// Returns the bytes of the string attribute `name`.
    pub(crate) fn get_string(&self, name: &str) -> Option<&[u8]> {
        self.get_attribute(name)?.s.as_deref()
    }
}

impl Tensor {
    /// Creates a tensor from little-endian `bytes`, which encode faster than a typed field.
    pub fn from_bytes(name: &str, dims: &[usize], data_type: i32, bytes: Vec<u8>) -> Self {
        let dims = dims.iter().map(|&size| az::cast(size)).collect();
        Self {
            name: name.to_owned(),
            dims,
            data_type,
            raw_data: Some(bytes.into()),
            ..Self::default()
        }
    }

    /// Creates a 32-bit float tensor from row-major `values`.
    pub fn from_floats(name: &str, dims: &[usize], values: Vec<f32>) -> Self {
        Self::from_bytes(
            name,
            dims,
            element::FLOAT,
            values.iter().flat_map(|value| value.to_le_bytes()).collect(),
        )
    }

    /// Returns `dims` as `usize`. A negative size becomes 0.
    pub(crate) fn sizes(&self) -> Vec<usize> {
        self.dims.iter().map(|&size| az::saturating_cast(size)).collect()
    }

    /// Returns the values, or `None` unless they are 32-bit floats, non-empty and match `dims`.
    pub(crate) fn to_floats(&self) -> Option<Vec<f32>> {
        let values: Vec<_> = match &self.raw_data {
            Some(bytes) => bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
            None => self.float_data.clone(),
        };
        let count = self.sizes().into_iter().try_fold(1, usize::checked_mul)?;
        (self.data_type == element::FLOAT && count > 0 && values.len() == count).then_some(values)
    }

    /// Creates a 1D tensor of 64-bit integers.
    pub fn from_integers(name: &str, values: &[i64]) -> Self {
        Self {
            name: name.to_owned(),
            dims: vec![az::cast(values.len())],
            data_type: element::INT64,
            int64_data: values.to_vec(),
            ..Self::default()
        }
    }
}

impl ValueInfo {
    /// Describes a float tensor. A `None` size is the batch; empty `sizes` leave the shape unset.
    pub fn new_float_tensor(name: &str, sizes: &[Option<usize>]) -> Self {
        let dimension = |size: &Option<usize>| Dimension {
            value: size.map(az::cast),
            param: size.is_none().then(|| "batch".to_owned()),
        };
        let shape =
            (!sizes.is_empty()).then(|| Shape { dim: sizes.iter().map(dimension).collect() });
        let tensor = Some(TensorType { element_type: element::FLOAT, shape });
        Self { name: name.to_owned(), kind: Type { tensor } }
    }

    /// Returns the element type, or `None` if the value is not a tensor.
    pub(crate) fn element_type(&self) -> Option<i32> {
        Some(self.kind.tensor.as_ref()?.element_type)
    }

    /// Returns each axis's size, which is `None` if dynamic. Returns `None` if there is no shape.
    pub fn sizes(&self) -> Option<Vec<Option<usize>>> {
        let shape = self.kind.tensor.as_ref()?.shape.as_ref()?;
        let size = |dim: &Dimension| usize::try_from(dim.value?).ok().filter(|&size| size > 0);
        Some(shape.dim.iter().map(size).collect())
    }
}
