//! How an operator's parameters are stored: its fields in order, as 32-bit words.
//!
//! A later release may append a field whose zero means "as before". Words missing from an old
//! file read as zero, and an old runtime refuses a layer whose extra words are not zero.

use dunnock_kernels::int8::{Limits, Mix};
use dunnock_kernels::{Activation, Window};

use crate::error::Fault;

/// The unread words of one layer's parameters.
pub struct Words<'a>(core::slice::Iter<'a, u32>);

impl Words<'_> {
    /// Reads `words` as one `T`, with nothing meaningful left over.
    pub fn decode<T: Field>(words: &[u32]) -> Result<T, Fault> {
        let mut words = Words(words.iter());
        let value = T::read(&mut words)?;
        ensure!(words.0.all(|&word| word == 0), "it has parameters that need a newer Dunnock");
        Ok(value)
    }
}

/// A value that can be part of an operator's parameters.
pub trait Field: Sized {
    /// Takes the value from the front of `words`.
    fn read(words: &mut Words) -> Result<Self, Fault>;
    /// Gives the value's words to `put`, in order.
    fn write(&self, put: &mut dyn FnMut(u32));
}

macro_rules! one_word {
    ($type:ty, $from_word:expr, $to_word:expr) => {
        impl Field for $type {
            fn read(words: &mut Words) -> Result<Self, Fault> {
                Ok($from_word(words.0.next().copied().unwrap_or(0)))
            }
            fn write(&self, put: &mut dyn FnMut(u32)) {
                put($to_word(*self));
            }
        }
    };
}
one_word!(u32, u32::from, u32::from);
one_word!(i32, u32::cast_signed, i32::cast_unsigned);
one_word!(f32, f32::from_bits, f32::to_bits);
one_word!(i8, |word| word as i8, |value| value as u32);
one_word!(i16, |word| word as i16, |value| value as u32);
one_word!(bool, |word| word != 0, u32::from);

impl<T: Field + Copy, const N: usize> Field for [T; N] {
    fn read(words: &mut Words) -> Result<Self, Fault> {
        let mut items = [T::read(words)?; N];
        for item in &mut items[1..] {
            *item = T::read(words)?;
        }
        Ok(items)
    }
    fn write(&self, put: &mut dyn FnMut(u32)) {
        self.iter().for_each(|item| item.write(put));
    }
}

/// Declares a struct that is stored as its fields, in order.
macro_rules! record {
    ($(#[$meta:meta])* pub struct $name:ident { $($(#[$doc:meta])* pub $field:ident: $type:ty),* $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct $name { $($(#[$doc])* pub $field: $type),* }

        impl $crate::format::Field for $name {
            fn read(_words: &mut $crate::format::Words) -> Result<Self, $crate::Fault> {
                Ok(Self { $($field: $crate::format::Field::read(_words)?),* })
            }
            fn write(&self, _put: &mut dyn FnMut(u32)) {
                $($crate::format::Field::write(&self.$field, _put);)*
            }
        }
    };
}

/// Declares an enum that is stored as its variant's code.
macro_rules! choice {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident = $code:literal),* $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($(#[$doc])* $variant = $code),* }

        impl $name {
            pub(crate) fn from_code(code: u32) -> Result<Self, $crate::Fault> {
                match code {
                    $($code => Ok(Self::$variant),)*
                    _ => Err($crate::Fault(concat!("its ", stringify!($name), " needs a newer Dunnock"))),
                }
            }
        }

        impl $crate::format::Field for $name {
            fn read(words: &mut $crate::format::Words) -> Result<Self, $crate::Fault> {
                Self::from_code($crate::format::Field::read(words)?)
            }
            fn write(&self, put: &mut dyn FnMut(u32)) {
                put(*self as u32);
            }
        }
    };
}

/// Stores a struct of the kernels as these fields, in order.
macro_rules! fields {
    ($name:ident: $($field:ident),*) => {
        impl Field for $name {
            fn read(words: &mut Words) -> Result<Self, Fault> {
                Ok(Self { $($field: Field::read(words)?),* })
            }

            fn write(&self, put: &mut dyn FnMut(u32)) {
                $(self.$field.write(put);)*
            }
        }
    };
}

fields!(Window: kernel, stride, dilation, pad);
fields!(Limits: zero, min, max);
fields!(Mix: multiplies, zeros, factors, shift, limits);

impl Field for Activation {
    fn read(words: &mut Words) -> Result<Self, Fault> {
        let (code, [first, second]) = (u32::read(words)?, Field::read(words)?);
        Ok(match code {
            0 => Self::None,
            1 => Self::Clamp { min: first, max: second },
            2 => Self::HardSwish,
            3 => Self::HardSigmoid { alpha: first, beta: second },
            4 => Self::Sigmoid,
            5 => Self::Silu,
            6 => Self::LeakyRelu(first),
            7 => Self::Gelu,
            8 => Self::Tanh,
            _ => return Err(Fault("its activation needs a newer Dunnock")),
        })
    }
    fn write(&self, put: &mut dyn FnMut(u32)) {
        let (code, parameters) = match *self {
            Self::None => (0, [0.0; 2]),
            Self::Clamp { min, max } => (1, [min, max]),
            Self::HardSwish => (2, [0.0; 2]),
            Self::HardSigmoid { alpha, beta } => (3, [alpha, beta]),
            Self::Sigmoid => (4, [0.0; 2]),
            Self::Silu => (5, [0.0; 2]),
            Self::LeakyRelu(slope) => (6, [slope, 0.0]),
            Self::Gelu => (7, [0.0; 2]),
            Self::Tanh => (8, [0.0; 2]),
        };
        put(code);
        parameters.write(put);
    }
}
