//! Photos: decoding them upright, and making a model's input from one.

use std::io::Cursor;

use dunnock::{DataType, ImageInput, Port};
use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageDecoder, ImageReader, Limits, RgbImage};

use crate::array::Array;
use crate::failure::Result;

const MAX_SIDE: u32 = 16_384;
/// Detectors and segmenters halve an image up to five times, and must find it whole again.
const SIZE_MULTIPLE: usize = 32;

pub fn decode(file: &[u8]) -> Result<RgbImage> {
    let mut reader = ImageReader::new(Cursor::new(file)).with_guessed_format()?;
    if reader.format().is_none_or(|format| !format.reading_enabled()) {
        fail!("it is not a .npy file, a JPEG or a PNG");
    }
    let mut limits = Limits::default();
    (limits.max_image_width, limits.max_image_height) = (Some(MAX_SIDE), Some(MAX_SIDE));
    reader.limits(limits.clone());
    let too_large = |error| match error {
        image::ImageError::Limits(_) => {
            format!("it is over the limit of {MAX_SIDE} pixels a side or 512 MiB in all")
        }
        other => other.to_string(),
    };
    let mut decoder = reader.into_decoder().map_err(too_large)?;
    limits.reserve(decoder.total_bytes()).map_err(too_large)?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image.into_rgb8())
}

/// Where a picture's axes are among an input's.
#[derive(Clone, Copy)]
pub struct Axes {
    channels: usize,
    /// The width comes next.
    height: usize,
}

impl Axes {
    pub fn of(shape: &[usize]) -> Result<Self> {
        match shape {
            [_, 1 | 3, _, _] | [1 | 3, _, _] => {
                Ok(Self { channels: shape.len() - 3, height: shape.len() - 2 })
            }
            [_, _, _, 1 | 3] | [_, _, 1 | 3] => {
                Ok(Self { channels: shape.len() - 1, height: shape.len() - 3 })
            }
            _ => fail!("the model's input is not a grey or colour picture: give a .npy file"),
        }
    }
}

/// The shape between `min` and `max` that keeps most of a picture's size and proportions.
pub fn fit(picture: &RgbImage, min: &[usize], max: &[usize]) -> Result<Vec<usize>> {
    let (axes, own) = (Axes::of(max)?, [picture.height(), picture.width()].map(f64::from));
    let ranges = [axes.height, axes.height + 1].map(|axis| (min[axis].max(1), max[axis].max(1)));
    let fixed = (0..2).find(|&side| ranges[side].0 == ranges[side].1);
    let room = |side: usize| ranges[side].1 as f64 / own[side];
    let (scale, multiple) =
        fixed.map_or((room(0).min(room(1)).min(1.0), SIZE_MULTIPLE), |side| (room(side), 1));
    let mut shape: Vec<usize> = min.iter().map(|&size| size.max(1)).collect();
    for (side, (low, high)) in ranges.into_iter().enumerate() {
        let steps = ((own[side] * scale / multiple as f64).round() as usize)
            .min(high / multiple)
            .max(low.div_ceil(multiple));
        shape[axes.height + side] = (steps * multiple).clamp(low, high);
    }
    Ok(shape)
}

/// The part of the picture to use, and how wide it becomes.
fn frame(picture: &RgbImage, [height, width]: [u32; 2], crop: f32, is_text: bool) -> RgbImage {
    let (own, wanted) = (
        [picture.height(), picture.width()].map(|side| side as f32),
        [height as f32, width as f32],
    );
    let scale = crop.min(1.0) * (own[0] / wanted[0]).min(own[1] / wanted[1]);
    let [rows, columns] = [0, 1].map(
        |side| if crop > 0.0 { (wanted[side] * scale).round().max(1.0) } else { own[side] } as u32,
    );
    let part = imageops::crop_imm(
        picture,
        picture.width().saturating_sub(columns) / 2,
        picture.height().saturating_sub(rows) / 2,
        columns,
        rows,
    );
    // Stretched text reads badly, so a short line is padded instead.
    let width =
        if is_text { ((own[1] * wanted[0] / own[0]).ceil() as u32).clamp(1, width) } else { width };
    imageops::resize(&part.to_image(), width, height, FilterType::CatmullRom)
}

/// Crops, resizes and normalises a picture for `port`, as far as `image` says how.
pub fn to_input(
    picture: &RgbImage,
    port: Port,
    image: Option<ImageInput>,
    is_text: bool,
) -> Result<Array> {
    let shape = fit(picture, &port.min_shape(), &port.max_shape())?;
    let (axes, settings) = (Axes::of(&shape)?, image.unwrap_or_default());
    let [channels, height, width] =
        [axes.channels, axes.height, axes.height + 1].map(|axis| shape[axis]);
    let resized = frame(picture, [height as u32, width as u32], settings.crop, is_text);
    let value = |at: usize| {
        let (pixel, channel) = if axes.channels < axes.height {
            (at, at / (height * width) % channels)
        } else {
            (at / channels, at % channels)
        };
        let Some(rgb) =
            resized.get_pixel_checked((pixel % width) as u32, (pixel / width % height) as u32)
        else {
            return port.quantization().map_or(0.0, |grid| grid.zero_point as f32);
        };
        let (rgb, colour) =
            (rgb.0.map(f32::from), if settings.bgr { 2 - channel } else { channel });
        let level = if channels == 1 {
            0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2]
        } else {
            rgb[colour]
        };
        let real = (level / 255.0 - settings.mean[colour]) / settings.std[colour];
        match (port.quantization().filter(|_| image.is_some()), port.data_type()) {
            (Some(grid), _) => real / grid.scale + grid.zero_point as f32,
            (None, DataType::F32 | DataType::F16) => real,
            (None, DataType::I8) => level - 128.0,
            (None, _) => level,
        }
    };
    let numbers = (0..shape.iter().product()).map(|at| value(at).into());
    Ok(Array::from_numbers(port.data_type(), shape.clone(), numbers))
}
