use super::PixelFormat::*;
use super::*;
use crate::testing::{Guarded, assert_close, for_each_isa};

const FORMATS: [PixelFormat; 9] = [Rgb, Bgr, Rgba, Bgra, Grey, Nv12, Nv21, Yuv420, Yuyv];
const IDENTITY: Affine = [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]];

/// A random frame in one buffer, which ends with its last pixel at a guard page.
struct Picture {
    format: PixelFormat,
    size: [usize; 2],
    stride: usize,
    bytes: Guarded<u8>,
}

impl Picture {
    fn new(format: PixelFormat, [width, height]: [usize; 2], padding: usize) -> Self {
        let row = match format {
            Rgb | Bgr => 3 * width,
            Rgba | Bgra => 4 * width,
            Yuyv => 4 * width.div_ceil(2),
            _ => width,
        };
        let (size, stride) = ([width, height], row + padding);
        let mut picture = Self { format, size, stride, bytes: Guarded::filled(0, 1) };
        let last = picture.offsets(width - 1, height - 1).into_iter().max().unwrap();
        let mut rng = fastrand::Rng::with_seed(last as u64);
        let length = (last + 1).max(stride * (height - 1) + row);
        picture.bytes = Guarded::new(&(0..length).map(|_| rng.u8(..)).collect::<Vec<_>>());
        picture
    }

    /// Where a pixel's R G B or Y U V are.
    fn offsets(&self, x: usize, y: usize) -> [usize; 3] {
        let (row, half, chroma) =
            (y * self.stride, self.stride.div_ceil(2), self.stride * self.size[1]);
        let (pair, single) = (chroma + y / 2 * 2 * half + x / 2 * 2, chroma + y / 2 * half + x / 2);
        match self.format {
            Rgb => [0, 1, 2].map(|at| row + 3 * x + at),
            Bgr => [2, 1, 0].map(|at| row + 3 * x + at),
            Rgba => [0, 1, 2].map(|at| row + 4 * x + at),
            Bgra => [2, 1, 0].map(|at| row + 4 * x + at),
            Grey => [row + x; 3],
            Nv12 => [row + x, pair, pair + 1],
            Nv21 => [row + x, pair + 1, pair],
            Yuv420 => [row + x, single, single + half * self.size[1].div_ceil(2)],
            Yuyv => [row + 2 * x, row + x / 2 * 4 + 1, row + x / 2 * 4 + 3],
        }
    }

    fn source(&self, length: usize) -> Result<Source<'_>, &'static str> {
        let plane = Plane { bytes: &self.bytes[..length], stride: self.stride };
        Source::new(self.format, self.size[0], self.size[1], &[plane])
    }

    /// The RGB of one sample, with the published coefficients.
    fn sample(&self, crop: &Crop, size: [usize; 2], at: [usize; 2], space: ColorSpace) -> [f32; 3] {
        let centre = [0, 1].map(|side| {
            let (start, length) = (crop[side].start as f64, crop[side].len() as f64);
            start
                + ((at[side] as f64 + 0.5) * length / size[side] as f64 - 0.5)
                    .clamp(0.0, length - 1.0)
        });
        let [a, b, c] = [0, 1, 2].map(|channel| {
            let near = |side: usize| centre[side].floor() as usize..=centre[side].ceil() as usize;
            let weight = |side: usize, at: usize| 1.0 - (centre[side] - at as f64).abs();
            let corners = near(0).flat_map(|x| near(1).map(move |y| (x, y)));
            let level = |x, y| f64::from(self.bytes[self.offsets(x, y)[channel]]);
            corners.map(|(x, y)| weight(0, x) * weight(1, y) * level(x, y)).sum::<f64>() as f32
        });
        let (y, [rv, gu, gv, bu]) = match space {
            _ if !matches!(self.format, Nv12 | Nv21 | Yuv420 | Yuyv) => return [a, b, c],
            ColorSpace::Bt601 => {
                (1.164_384 * (a - 16.0), [1.596_027, 0.391_762, 0.812_968, 2.017_232])
            }
            ColorSpace::Bt709 => {
                (1.164_384 * (a - 16.0), [1.792_741, 0.213_249, 0.532_909, 2.112_402])
            }
            ColorSpace::Jpeg => (a, [1.402, 0.344_136, 0.714_136, 1.772]),
        };
        let (u, v) = (b - 128.0, c - 128.0);
        [y + rv * v, y - gu * u - gv * v, y + bu * u].map(|level| level.clamp(0.0, 255.0))
    }
}

#[test]
fn every_format_matches_the_formula_at_any_crop_size_and_stride() {
    let cases = [
        ([34, 17], 1, [1..34, 0..17], [33, 17]),
        ([33, 17], 4, [0..33, 0..17], [7, 5]),
        ([9, 5], 0, [3..8, 1..4], [STRIP + 3, 7]),
        ([300, 4], 7, [1..300, 1..3], [STRIP, 1]),
        ([1, 1], 0, [0..1, 0..1], [2, 2]),
    ];
    let spaces = [ColorSpace::Bt601, ColorSpace::Bt709, ColorSpace::Jpeg];
    for (format, (case, (frame, padding, crop, size))) in FORMATS
        .into_iter()
        .flat_map(|format| cases.iter().enumerate().map(move |case| (format, case)))
    {
        let picture = Picture::new(format, *frame, *padding);
        assert!(picture.source(picture.bytes.len() - 1).is_err());
        let mut source = picture.source(picture.bytes.len()).unwrap();
        source.color_space = spaces[case % 3];
        let ([width, height], channels_last) = (*size, case % 2 == 0);
        let pixels = width * height;
        let expected: Vec<f32> = (0..3 * pixels)
            .map(|at| if channels_last { (at / 3, at % 3) } else { (at % pixels, at / pixels) })
            .map(|(at, c)| {
                picture.sample(crop, *size, [at % width, at / width], source.color_space)[c]
            })
            .collect();
        for_each_isa(|isa| {
            let mut found = Guarded::filled(f32::NAN, 3 * pixels);
            let values = Values::F32(&mut found);
            let target =
                Target { values, width, height, channels: 3, channels_last, from_rgb: IDENTITY };
            resample(isa, &source, crop.clone(), target);
            assert_close(&found, &expected, 1e-4, (isa, format, case));
        });
    }
}

#[test]
fn narrow_types_round_and_saturate() {
    let levels: Vec<u8> = (0..=255).collect();
    let source = Source::new(Grey, 256, 1, &[Plane { bytes: &levels, stride: 0 }]).unwrap();
    let expected = || levels.iter().map(|&level| 1.75 * f32::from(level) - 160.0);
    for_each_isa(|isa| {
        let (mut signed, mut unsigned, mut halves) = ([0; 256], [0; 256], [f16::NAN; 256]);
        for values in [Values::I8(&mut signed), Values::U8(&mut unsigned), Values::F16(&mut halves)]
        {
            let from_rgb = [[1.0, 0.5, 0.25, -160.0]; 3];
            let target = Target {
                values,
                width: 256,
                height: 1,
                channels: 1,
                channels_last: true,
                from_rgb,
            };
            resample(isa, &source, [0..256, 0..1], target);
        }
        assert!(expected().map(|real| real.round_ties_even() as i8).eq(signed), "{isa:?}");
        assert!(expected().map(|real| real.round_ties_even() as u8).eq(unsigned), "{isa:?}");
        assert!(expected().map(f16::from_f32).eq(halves), "{isa:?}");
    });
}

#[test]
fn impossible_frames_are_errors() {
    let plane = |stride| Plane { bytes: &[0; 64], stride };
    for format in FORMATS {
        for (width, height, stride) in [
            (0, 2, 0),
            (2, 0, 0),
            (4, 2, 3),
            (usize::MAX, 1, 0),
            (2, usize::MAX, 0),
            (2, 1, usize::MAX),
        ] {
            assert!(Source::new(format, width, height, &[plane(stride)]).is_err());
        }
        assert!(Source::new(format, 2, 2, &[]).is_err());
        assert!(Source::new(format, 2, 2, &[plane(0); 4]).is_err());
    }
    assert!(Source::new(Yuv420, 2, 2, &[plane(0); 2]).is_err());
    assert!(Source::new(Yuv420, 2, 2, &[plane(0); 3]).is_ok());
}
