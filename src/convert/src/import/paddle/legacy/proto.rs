//! The parts of Paddle v2's `ModelConfig.proto` that inference needs.

use prost::Message;

/// A `TrainerConfig` or a `ModelConfig`: field 1 is the model in one and its kind in the other.
#[derive(Message)]
pub struct Container {
    #[prost(bytes, tag = 1)]
    pub first: Vec<u8>,
}

#[derive(Message)]
pub struct Model {
    #[prost(message, repeated, tag = 2)]
    pub layers: Vec<Layer>,
    #[prost(message, repeated, tag = 3)]
    pub parameters: Vec<Parameter>,
    #[prost(string, repeated, tag = 4)]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = 5)]
    pub outputs: Vec<String>,
}

#[derive(Message)]
pub struct Parameter {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(uint64, tag = 2)]
    pub size: u64,
    #[prost(bool, tag = 14)]
    pub is_sparse: bool,
}

#[derive(Message)]
pub struct Layer {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 2)]
    pub kind: String,
    #[prost(uint32, tag = 3)]
    pub size: u32,
    #[prost(string, tag = 4)]
    pub activation: String,
    #[prost(message, repeated, tag = 5)]
    pub inputs: Vec<Input>,
    #[prost(string, tag = 6)]
    pub bias: String,
    #[prost(uint32, tag = 7)]
    pub filters: u32,
    #[prost(bool, tag = 8)]
    pub shared_biases: bool,
    #[prost(double, tag = 10)]
    pub drop_rate: f64,
    #[prost(bool, tag = 13)]
    pub reversed: bool,
    #[prost(string, tag = 14)]
    pub gate_activation: String,
    #[prost(string, tag = 15)]
    pub state_activation: String,
    #[prost(bool, optional, tag = 46)]
    pub use_global_stats: Option<bool>,
    #[prost(uint32, tag = 50)]
    pub height: u32,
    #[prost(uint32, tag = 51)]
    pub width: u32,
    #[prost(double, optional, tag = 60)]
    pub epsilon: Option<f64>,
}

#[derive(Message)]
pub struct Input {
    #[prost(string, tag = 1)]
    pub layer: String,
    #[prost(string, tag = 2)]
    pub parameter: String,
    #[prost(message, optional, boxed, tag = 3)]
    pub conv: Option<Box<Conv>>,
    #[prost(message, optional, boxed, tag = 4)]
    pub pool: Option<Box<Pool>>,
    #[prost(message, optional, boxed, tag = 5)]
    pub norm: Option<Box<Norm>>,
    #[prost(message, optional, boxed, tag = 6)]
    pub projection: Option<Box<Projection>>,
    #[prost(message, optional, boxed, tag = 7)]
    pub block_expand: Option<Box<BlockExpand>>,
    #[prost(message, optional, boxed, tag = 8)]
    pub image: Option<Box<Image>>,
}

#[derive(Message)]
pub struct Conv {
    #[prost(uint32, tag = 1)]
    pub kernel_x: u32,
    #[prost(uint32, tag = 2)]
    pub channels: u32,
    #[prost(uint32, tag = 3)]
    pub stride_x: u32,
    #[prost(uint32, tag = 4)]
    pub pad_x: u32,
    #[prost(uint32, tag = 5)]
    pub groups: u32,
    #[prost(uint32, tag = 8)]
    pub in_x: u32,
    #[prost(bool, optional, tag = 9)]
    pub caffe_mode: Option<bool>,
    #[prost(uint32, optional, tag = 10)]
    pub kernel_y: Option<u32>,
    #[prost(uint32, optional, tag = 11)]
    pub pad_y: Option<u32>,
    #[prost(uint32, optional, tag = 12)]
    pub stride_y: Option<u32>,
    #[prost(uint32, optional, tag = 14)]
    pub in_y: Option<u32>,
    #[prost(uint32, optional, tag = 15)]
    pub dilation_x: Option<u32>,
    #[prost(uint32, optional, tag = 16)]
    pub dilation_y: Option<u32>,
}

#[derive(Message)]
pub struct Pool {
    #[prost(string, tag = 1)]
    pub kind: String,
    #[prost(uint32, tag = 2)]
    pub channels: u32,
    #[prost(uint32, tag = 3)]
    pub kernel_x: u32,
    #[prost(uint32, tag = 5)]
    pub stride_x: u32,
    #[prost(uint32, tag = 6)]
    pub out_x: u32,
    #[prost(uint32, tag = 7)]
    pub in_x: u32,
    #[prost(uint32, tag = 8)]
    pub pad_x: u32,
    #[prost(uint32, optional, tag = 9)]
    pub kernel_y: Option<u32>,
    #[prost(uint32, optional, tag = 10)]
    pub stride_y: Option<u32>,
    #[prost(uint32, optional, tag = 11)]
    pub out_y: Option<u32>,
    #[prost(uint32, optional, tag = 12)]
    pub in_y: Option<u32>,
    #[prost(uint32, optional, tag = 13)]
    pub pad_y: Option<u32>,
    #[prost(bool, optional, tag = 19)]
    pub exclude_mode: Option<bool>,
}

#[derive(Message)]
pub struct Norm {
    #[prost(string, tag = 1)]
    pub kind: String,
    #[prost(uint32, tag = 2)]
    pub channels: u32,
    #[prost(uint32, tag = 3)]
    pub size: u32,
    #[prost(double, tag = 4)]
    pub scale: f64,
    #[prost(double, tag = 5)]
    pub power: f64,
    #[prost(uint32, tag = 7)]
    pub in_x: u32,
    #[prost(uint32, optional, tag = 10)]
    pub in_y: Option<u32>,
}

#[derive(Message)]
pub struct Projection {
    #[prost(string, tag = 1)]
    pub kind: String,
}

#[derive(Message)]
pub struct BlockExpand {
    #[prost(uint32, tag = 1)]
    pub channels: u32,
    #[prost(uint32, tag = 2)]
    pub stride_x: u32,
    #[prost(uint32, tag = 3)]
    pub stride_y: u32,
    #[prost(uint32, tag = 4)]
    pub pad_x: u32,
    #[prost(uint32, tag = 5)]
    pub pad_y: u32,
    #[prost(uint32, tag = 6)]
    pub block_x: u32,
    #[prost(uint32, tag = 7)]
    pub block_y: u32,
    #[prost(uint32, tag = 10)]
    pub in_x: u32,
    #[prost(uint32, tag = 11)]
    pub in_y: u32,
}

#[derive(Message)]
pub struct Image {
    #[prost(uint32, tag = 2)]
    pub channels: u32,
    #[prost(uint32, tag = 8)]
    pub in_x: u32,
    #[prost(uint32, optional, tag = 9)]
    pub in_y: Option<u32>,
}
