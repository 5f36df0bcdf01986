//! The parts of Paddle's `framework.proto` that inference needs.

use prost::Message;

#[derive(Message)]
pub struct Program {
    #[prost(message, repeated, tag = 1)]
    pub blocks: Vec<Block>,
}

#[derive(Message)]
pub struct Block {
    #[prost(message, repeated, tag = 3)]
    pub variables: Vec<Variable>,
    /// Each an [`Operation`]. They are decoded one at a time, since most of their text is unused.
    #[prost(bytes, repeated, tag = 4)]
    pub operations: Vec<Vec<u8>>,
}

#[derive(Message)]
pub struct Variable {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(message, required, tag = 2)]
    pub kind: VariableKind,
    #[prost(bool, tag = 3)]
    pub persistable: bool,
}

#[derive(Message)]
pub struct VariableKind {
    #[prost(int32, tag = 1)]
    pub code: i32,
    #[prost(message, required, tag = 3)]
    pub dense: DenseTensor,
}

#[derive(Message)]
pub struct DenseTensor {
    #[prost(message, required, tag = 1)]
    pub tensor: TensorDesc,
}

#[derive(Message)]
pub struct TensorDesc {
    #[prost(int32, tag = 1)]
    pub element: i32,
    #[prost(int64, repeated, tag = 2)]
    pub shape: Vec<i64>,
}

#[derive(Message)]
pub struct Operation {
    #[prost(message, repeated, tag = 1)]
    pub inputs: Vec<Slot>,
    #[prost(message, repeated, tag = 2)]
    pub outputs: Vec<Slot>,
    #[prost(string, tag = 3)]
    pub kind: String,
    /// Each an [`Attribute`].
    #[prost(bytes, repeated, tag = 4)]
    pub attributes: Vec<Vec<u8>>,
}

#[derive(Message)]
pub struct Slot {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, repeated, tag = 2)]
    pub variables: Vec<String>,
}

/// Only the field for its kind is present, so single values are read as lists of one.
#[derive(Message)]
pub struct Attribute {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(int64, repeated, tag = 3)]
    pub int: Vec<i64>,
    #[prost(float, repeated, tag = 4)]
    pub float: Vec<f32>,
    #[prost(bytes, optional, tag = 5)]
    pub text: Option<Vec<u8>>,
    #[prost(int64, repeated, tag = 6)]
    pub ints: Vec<i64>,
    #[prost(float, repeated, tag = 7)]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, tag = 10)]
    pub flag: Vec<i64>,
    #[prost(int64, repeated, tag = 11)]
    pub flags: Vec<i64>,
    #[prost(int64, repeated, tag = 13)]
    pub long: Vec<i64>,
    #[prost(int64, repeated, tag = 15)]
    pub longs: Vec<i64>,
    #[prost(double, repeated, tag = 16)]
    pub doubles: Vec<f64>,
    /// The variables that hold its value, if it is computed.
    #[prost(string, repeated, tag = 17)]
    pub variable: Vec<String>,
    #[prost(string, repeated, tag = 18)]
    pub variables: Vec<String>,
    #[prost(double, repeated, tag = 19)]
    pub double: Vec<f64>,
    #[prost(message, repeated, tag = 20)]
    pub scalar: Vec<Scalar>,
    #[prost(message, repeated, tag = 21)]
    pub scalars: Vec<Scalar>,
}

#[derive(Message)]
pub struct Scalar {
    #[prost(int64, optional, tag = 2)]
    pub flag: Option<i64>,
    #[prost(int64, optional, tag = 3)]
    pub int: Option<i64>,
    #[prost(double, optional, tag = 4)]
    pub real: Option<f64>,
}
