//! The operators, one to a file, and their codes in the file format.

mod conv;
mod matmul;
mod pool;

pub use conv::*;
pub use matmul::*;
pub use pool::*;

use crate::Fault;
use crate::format::{Field, Words};
use crate::operator::Operator;

/// Declares [`Op`] from a list of parameter structs and their codes, which never change.
macro_rules! operators {
    ($($name:ident = $code:literal),* $(,)?) => {
        /// Any operator, with its parameters.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Op {
            $(#[doc = concat!("See [`", stringify!($name), "`].")] $name($name)),*
        }

        impl Op {
            /// Reads an operator from its code and its parameters' words.
            pub fn decode(code: u32, words: &[u32]) -> Result<Self, Fault> {
                match code {
                    $($code => Words::decode(words).map(Self::$name),)*
                    _ => Err(Fault("its operator needs a newer Dunnock")),
                }
            }

            /// Gives the parameters' words to `put`, and returns the operator's code.
            pub fn encode(&self, put: &mut dyn FnMut(u32)) -> u32 {
                match self {
                    $(Self::$name(operator) => { operator.write(put); $code })*
                }
            }

            /// The operator's name.
            pub fn name(&self) -> &'static str {
                match self { $(Self::$name(_) => stringify!($name)),* }
            }

            /// The operator's behaviour.
            pub fn operator(&self) -> &dyn Operator {
                match self { $(Self::$name(operator) => operator),* }
            }
        }

        $(impl From<$name> for Op {
            fn from(operator: $name) -> Self {
                Self::$name(operator)
            }
        })*
    };
}

operators! {
    Conv = 1,
    Pool = 2,
    MatMul = 3,
}
