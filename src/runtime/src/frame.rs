//! Filling an input from a camera frame.

use bytemuck::cast_slice_mut;
use dunnock_kernels::Isa;
use dunnock_kernels::frame::{self, Affine, Crop, Source, Target, Values};
pub use dunnock_kernels::frame::{ColorSpace, PixelFormat, Plane};

use crate::{DataType, Error, ImageInput, Port, Shape};

/// The share of red, green and blue in grey.
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];

/// A picture in a camera's or a decoder's buffer, for [`Session::set_frame`](crate::Session::set_frame).
///
/// ```
/// # use dunnock_runtime::{Error, Frame, PixelFormat, Plane, Session};
/// # fn infer(session: &mut Session, bytes: &[u8]) -> Result<(), Error> {
/// let frame = Frame::new(PixelFormat::Nv12, 640, 480, &[Plane { bytes, stride: 640 }])?;
/// session.set_frame(0, &frame.crop(80, 0, 480, 480)?)?;
/// session.run()
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Frame<'a> {
    source: Source<'a>,
    /// Width and height.
    size: [usize; 2],
    crop: Option<Crop>,
    image: Option<ImageInput>,
}

fn refuse(reason: &'static str) -> Error {
    Error::Frame { reason }
}

impl<'a> Frame<'a> {
    /// Takes each plane of the format, or one that holds them all, end to end. In that case the
    /// chroma rows have the first plane's stride, or half of it for [`PixelFormat::Yuv420`].
    pub fn new(
        format: PixelFormat,
        width: usize,
        height: usize,
        planes: &[Plane<'a>],
    ) -> Result<Self, Error> {
        let source = Source::new(format, width, height, planes).map_err(refuse)?;
        Ok(Self { source, size: [width, height], crop: None, image: None })
    }

    /// Uses only this rectangle, in place of any centre crop that the model asks for.
    pub fn crop(self, x: usize, y: usize, width: usize, height: usize) -> Result<Self, Error> {
        let crop = [x..x.saturating_add(width), y..y.saturating_add(height)];
        if crop.iter().zip(self.size).any(|(side, size)| side.is_empty() || side.end > size) {
            return Err(refuse("its crop is empty or reaches outside it"));
        }
        Ok(Self { crop: Some(crop), ..self })
    }

    /// Says what its YUV values mean.
    pub fn color_space(mut self, color_space: ColorSpace) -> Self {
        self.source.color_space = color_space;
        self
    }

    /// Uses these settings in place of the model's.
    pub fn image(self, image: ImageInput) -> Self {
        Self { image: Some(image), ..self }
    }

    /// Fills `bytes`, which hold `port` at `shape`.
    pub(crate) fn write(
        &self,
        isa: Isa,
        port: Port,
        shape: Shape,
        bytes: &mut [u8],
    ) -> Result<(), Error> {
        let (channels, height, width, channels_last) = match *shape {
            [1, c @ (1 | 3), h, w] | [c @ (1 | 3), h, w] => (c, h, w, false),
            [1, h, w, c @ (1 | 3)] | [h, w, c @ (1 | 3)] => (c, h, w, true),
            _ => return Err(refuse("the input is not one grey or colour picture")),
        };
        let values = match port.data_type() {
            DataType::F32 => Values::F32(cast_slice_mut(bytes)),
            DataType::F16 => Values::F16(cast_slice_mut(bytes)),
            DataType::I8 => Values::I8(cast_slice_mut(bytes)),
            DataType::U8 => Values::U8(bytes),
            _ => return Err(refuse("the input holds neither floats nor 8-bit integers")),
        };
        let image = self.image.or(port.image());
        let from_rgb = from_rgb(port, image, channels);
        if !from_rgb.as_flattened().iter().all(|weight| weight.is_finite()) {
            return Err(refuse("its mean and std must be finite, and its std not zero"));
        }
        let share = image.map_or(0.0, |image| image.crop);
        let crop = self.crop.clone().unwrap_or_else(|| self.centre(share, [width, height]));
        let target = Target { values, width, height, channels, channels_last, from_rgb };
        frame::resample(isa, &self.source, crop, target);
        Ok(())
    }

    /// That share of the largest centred rectangle with the proportions of `wanted`.
    fn centre(&self, share: f32, wanted: [usize; 2]) -> Crop {
        let room = |side: usize| self.size[side] as f32 / wanted[side] as f32;
        let scale = share.min(1.0) * room(0).min(room(1));
        [0, 1].map(|side| {
            let size = self.size[side];
            let kept =
                if share > 0.0 { (wanted[side] as f32 * scale + 0.5) as usize } else { size };
            let kept = kept.clamp(1, size);
            (size - kept) / 2..(size - kept) / 2 + kept
        })
    }
}

/// What makes each of the input's channels from red, green and blue in 0..255.
fn from_rgb(port: Port, image: Option<ImageInput>, channels: usize) -> Affine {
    let settings = image.unwrap_or_default();
    [0, 1, 2].map(|channel| {
        let channel = channel % channels;
        let colour = if settings.bgr { 2 - channel } else { channel };
        let std = settings.std[colour];
        let (gain, offset) = (1.0 / (255.0 * std), -settings.mean[colour] / std);
        // Integers take the pixel levels themselves, unless it is known what they stand for.
        let (gain, offset) =
            match (port.quantization().filter(|_| image.is_some()), port.data_type()) {
                (Some(grid), _) => {
                    (gain / grid.scale, offset / grid.scale + grid.zero_point as f32)
                }
                (None, DataType::I8) => (1.0, -128.0),
                (None, DataType::U8) => (1.0, 0.0),
                (None, _) => (gain, offset),
            };
        let share = |of| if channels == 1 { LUMA[of] } else { f32::from(of == colour) };
        [gain * share(0), gain * share(1), gain * share(2), offset]
    })
}

impl core::fmt::Debug for Frame<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        f.debug_struct("Frame").field("size", &self.size).finish_non_exhaustive()
    }
}
